package keys

import (
	"errors"
	"strings"
	"time"
)

// The extensions of tombstones.
const (
	Deleted = "deleted" // an empty file
	Moved   = "moved"   // a file that holds the new key
)

const (
	lockExt    = "lock"
	timeLayout = "20060102T150405_000000000Z"
	// Times within these years fit in 64 bits of nanoseconds.
	firstYear, lastYear = 1678, 2261
)

// ErrTime is the error of [ParseTime].
var ErrTime = errors.New("not a version time like 20270102T143605_123456789Z")

// File is the name of a version's file, taken apart.
type File struct {
	Leaf string // the last segment of the key
	Time time.Time
	Ext  string
}

// Name returns the file's name.
func (f File) Name() string { return string(f.AppendName(nil)) }

// AppendName appends the file's name to b.
func (f File) AppendName(b []byte) []byte {
	b = append(b, escape(f.Leaf, false)...)
	b = appendTime(append(b, '.'), f.Time)
	return append(append(b, '.'), f.Ext...)
}

// ParseFile reverses [File.Name], and refuses any other name.
func ParseFile(name string) (f File, ok bool) {
	rest, ext, _ := cutLastDot(name)
	dot := len(rest) - len(timeLayout) - 1
	if dot < 1 || rest[dot] != '.' || ext == lockExt || !wellFormedExt(ext) {
		return File{}, false
	}
	t, err := ParseTime(rest[dot+1:])
	if err != nil {
		return File{}, false
	}
	leaf, ok := unescape(rest[:dot], false)
	return File{leaf, t, ext}, ok
}

// LockName returns the name of the lock file of the key that ends in leaf.
func LockName(leaf string) string { return escape(leaf, false) + "." + lockExt }

// ParseLock reverses [LockName], and refuses any other name.
func ParseLock(name string) (leaf string, ok bool) {
	stem, ok := strings.CutSuffix(name, "."+lockExt)
	if !ok {
		return "", false
	}
	return unescape(stem, false)
}

// FolderName returns the folder's name for a class, or for any segment of a key
// but the last.
func FolderName(segment string) string { return escape(segment, true) }

// ParseFolder reverses [FolderName], and refuses any other name.
func ParseFolder(name string) (segment string, ok bool) { return unescape(name, true) }

// Split cuts a key after its last slash.
func Split(key string) (folder, leaf string) {
	i := strings.LastIndexByte(key, '/') + 1
	return key[:i], key[i:]
}

// TimeFits reports whether a file's name can hold t.
func TimeFits(t time.Time) bool {
	year := t.UTC().Year()
	return firstYear <= year && year <= lastYear
}

// FormatTime spells a time as file names do. Such spellings sort by time.
func FormatTime(t time.Time) string { return string(appendTime(nil, t)) }

func appendTime(b []byte, t time.Time) []byte {
	t = t.UTC()
	year, month, day := t.Date()
	hour, minute, second := t.Clock()
	b = append(b, timeLayout...)
	put := func(digits []byte, n int) {
		for i := len(digits) - 1; i >= 0; i, n = i-1, n/10 {
			digits[i] = '0' + byte(n%10)
		}
	}
	stamp := b[len(b)-len(timeLayout):]
	put(stamp[:8], year*10000+int(month)*100+day)
	put(stamp[9:15], hour*10000+minute*100+second)
	put(stamp[16:25], t.Nanosecond())
	return b
}

// ParseTime reverses [FormatTime]. It is written out because it runs for every
// file of a listing, and [time.Parse] cannot read a fraction without a dot.
func ParseTime(s string) (time.Time, error) {
	if len(s) != len(timeLayout) || s[8] != 'T' || s[15] != '_' || s[25] != 'Z' {
		return time.Time{}, ErrTime
	}
	digits := true
	number := func(s string) (n int) {
		for i := range len(s) {
			digit := s[i] - '0'
			digits = digits && digit <= 9
			n = n*10 + int(digit)
		}
		return n
	}
	year, month, day := number(s[:4]), number(s[4:6]), number(s[6:8])
	hour, minute, second, nanos := number(s[9:11]), number(s[11:13]), number(s[13:15]), number(s[16:25])
	if !digits || year < firstYear || year > lastYear || month < 1 || month > 12 || day < 1 || hour > 23 || minute > 59 || second > 59 {
		return time.Time{}, ErrTime
	}
	t := time.Date(year, time.Month(month), day, hour, minute, second, nanos, time.UTC)
	if day > 28 && t.Day() != day {
		return time.Time{}, ErrTime
	}
	return t, nil
}
