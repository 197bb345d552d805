// Package mention finds out whether a file may hold a member's name, in any of
// the spellings that the journal and common tools give it.
package mention

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/journalfs/internal/flatjson"
	"github.com/fsjournal/fsjournal/keys"
)

const chunkSize = 1 << 20

// opaque is how files start whose text cannot be searched byte by byte: gzip,
// zip, bzip2, xz, zstd, 7z, lz4, and UTF-16.
var opaque = []string{
	"\x1f\x8b", "PK\x03\x04", "BZh", "\xfd7zXZ", "\x28\xb5\x2f\xfd", "7z\xbc\xaf", "\x04\x22\x4d\x18", "\xff\xfe", "\xfe\xff",
}

// Finder looks for one name. It does not take user:44 or superuser:4 for user:4.
type Finder struct {
	spellings []string
	longest   int
}

// New returns a Finder of a name.
func New(name string) *Finder {
	unquote := func(quoted []byte) string { return string(quoted[1 : len(quoted)-1]) }
	marshaled, _ := json.Marshal(name) // a string always can be
	segments := strings.Split(name, "/")
	for i := range segments {
		segments[i] = keys.FolderName(segments[i])
	}
	f := &Finder{spellings: []string{
		name, unquote(flatjson.AppendString(nil, name)), unquote(marshaled),
		strings.ReplaceAll(name, `"`, `""`), strings.Join(segments, "/"),
	}}
	slices.Sort(f.spellings)
	f.spellings = slices.Compact(f.spellings)
	for _, s := range f.spellings {
		f.longest = max(f.longest, len(s))
	}
	return f
}

// InPath reports whether a slash-separated path holds the name.
func (f *Finder) InPath(path string) bool { return f.in([]byte(path), 0, len(path)) }

// MayBeIn reports whether a file holds the name, or is compressed or encoded so
// that it cannot be ruled out.
func (f *Finder) MayBeIn(ctx context.Context, file io.ReaderAt) (bool, error) {
	// Each chunk is read with the byte before it, and enough after it for a match that starts in it.
	buf := make([]byte, 1+chunkSize+f.longest)
	for offset := int64(0); ctx.Err() == nil; offset += chunkSize {
		before := int(min(offset, 1))
		n, err := file.ReadAt(buf, offset-int64(before))
		if err != nil && !errors.Is(err, io.EOF) {
			return false, err
		}
		data := buf[:n]
		if offset == 0 && slices.ContainsFunc(opaque, func(start string) bool { return bytes.HasPrefix(data, []byte(start)) }) {
			return true, nil
		}
		if found := f.in(data, before, before+chunkSize); found || n <= before+chunkSize {
			return found, nil
		}
	}
	return false, ctx.Err()
}

// in reports whether the name starts in data[from:to].
func (f *Finder) in(data []byte, from, to int) bool {
	for _, spelling := range f.spellings {
		for at := from; at < len(data); at++ {
			i := bytes.Index(data[at:], []byte(spelling))
			at += i
			if i < 0 || at >= to {
				break
			}
			if !inWord(data, at-1) && !inWord(data, at+len(spelling)) {
				return true
			}
		}
	}
	return false
}

// inWord reports whether data has a letter or a digit at i.
func inWord(data []byte, i int) bool {
	if i < 0 || i >= len(data) {
		return false
	}
	c := data[i]
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}
