package keys

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limits on keys, classes and extensions.
const (
	MaxKey      = 1024 // bytes in a key
	MaxSegments = 32   // slash-separated parts of a key
	MaxClass    = 64   // bytes in a class
	MaxExt      = 16   // characters in an extension
)

const (
	maxName    = 255 // bytes that every file system allows in a name
	maxStem    = maxName - len("..") - len(timeLayout) - MaxExt
	hashSuffix = len("~") + 32
)

const lockExt = "lock"

func printable(s string) bool {
	for i := range len(s) {
		if c := s[i]; c >= utf8.RuneSelf {
			return utf8.ValidString(s[i:]) && !strings.ContainsFunc(s[i:], unicode.IsControl)
		} else if c < ' ' || c == 0x7f {
			return false
		}
	}
	return true
}

func wellFormedExt(ext string) bool {
	for i := range len(ext) {
		if c := ext[i]; (c < 'a' || c > 'z') && (c < '0' || c > '9') {
			return false
		}
	}
	return ext != "" && len(ext) <= MaxExt
}

// The extensions of tombstones.
const (
	Deleted = "deleted" // an empty file
	Moved   = "moved"   // a file that holds the new key
)

func cutLastDot(s string) (before, after string, found bool) {
	i := strings.LastIndexByte(s, '.')
	if i < 0 {
		return s, "", false
	}
	return s[:i], s[i+1:], true
}
