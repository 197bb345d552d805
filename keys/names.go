package keys

import (
	"strings"
	"time"
)

// File holds the parts of a version's file name.
type File struct {
	Leaf string // the last segment of the key
	Time time.Time
	Ext  string
	TTL  time.Duration // how long after Time the key expires; 0 for never
}

// Name returns the file's name.
func (f File) Name() string { return string(f.AppendName(nil)) }

// AppendName appends the file's name to b.
func (f File) AppendName(b []byte) []byte {
	b = append(b, escape(f.Leaf, false)...)
	b = appendTime(append(b, '.'), f.Time)
	if f.TTL > 0 {
		b = append(append(b, '+'), FormatTTL(f.TTL)...)
	}
	return append(append(b, '.'), f.Ext...)
}

// ParseFile reverses [File.Name], and refuses any other name.
func ParseFile(name string) (f File, ok bool) {
	rest, ext, _ := cutLastDot(name)
	var ttl time.Duration
	if !strings.HasSuffix(rest, "Z") {
		plus := strings.LastIndexByte(rest, '+')
		ttl, ok = ParseTTL(rest[plus+1:])
		if !ok || plus < 0 || ext == Deleted || ext == Moved {
			return File{}, false
		}
		rest = rest[:plus]
	}
	dot := len(rest) - len(timeLayout) - 1
	if dot < 1 || rest[dot] != '.' || ext == lockExt || !wellFormedExt(ext) {
		return File{}, false
	}
	t, err := ParseTime(rest[dot+1:])
	if err != nil {
		return File{}, false
	}
	leaf, ok := unescape(rest[:dot], false)
	return File{leaf, t, ext, ttl}, ok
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
