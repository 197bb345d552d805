package keys

import (
	"net/url"
	"strings"
)

// emptySegment is the name of the empty segment in "a//b". It cannot be confused with an escape, which
// has three bytes.
const emptySegment = "%"

var alwaysEscaped = [256]bool{'%': true, '<': true, '>': true, ':': true, '"': true, '\\': true, '|': true, '?': true, '*': true}

// escape percent-encodes one segment as a folder's name, or as the stem of a file's name.
func escape(segment string, folder bool) string {
	if segment == "" {
		return emptySegment
	}
	// Windows drops a trailing dot or space. A folder's name must also never collide with a version's
	// file or a lock file.
	last := -1
	if end := segment[len(segment)-1]; folder && (end == '.' || end == ' ') {
		last = len(segment) - 1
	} else if folder && looksLikeFile(segment) {
		last = strings.LastIndexByte(segment, '.')
	}
	first := segment[0] == '.' || isDevice(segment)

	var name []byte
	for i := range len(segment) {
		switch c := segment[i]; {
		case alwaysEscaped[c] || i == last || i == 0 && first:
			if name == nil {
				name = append(make([]byte, 0, len(segment)+8), segment[:i]...)
			}
			const digits = "0123456789ABCDEF"
			name = append(name, '%', digits[c>>4], digits[c&15])
		case name != nil:
			name = append(name, c)
		}
	}
	if name == nil {
		return segment
	}
	return string(name)
}

// unescape reverses escape. It refuses every other spelling of a segment, and
// any segment that validation would change.
func unescape(name string, folder bool) (segment string, ok bool) {
	if name == emptySegment {
		return "", true
	}
	segment = name
	if strings.IndexByte(name, '%') >= 0 {
		var err error
		if segment, err = url.PathUnescape(name); err != nil {
			return "", false
		}
	}
	limit := maxStem
	if folder {
		limit = maxName
	}
	return segment, len(name) <= limit && printable(segment) && strings.IndexByte(segment, '/') < 0 && escape(segment, folder) == name
}

// looksLikeFile reports whether a segment could be the name of a version's file or a lock file. It
// ignores case, as some file systems do.
func looksLikeFile(segment string) bool {
	if !strings.Contains(segment, ".") {
		return false
	}
	rest, ext, ok := cutLastDot(strings.ToLower(strings.ToUpper(segment)))
	if !ok || ext == lockExt {
		return ok
	}
	_, timestamp, ok := cutLastDot(rest)
	_, err := ParseTime(strings.ToUpper(timestamp))
	return ok && err == nil && wellFormedExt(ext)
}

// isDevice reports whether Windows treats a name that starts with segment as a device, such as NUL.
func isDevice(segment string) bool {
	if len(segment) < 3 {
		return false
	}
	switch string([]byte{segment[0] | 0x20, segment[1] | 0x20, segment[2] | 0x20}) {
	case "con", "prn", "aux", "nul", "com", "lpt":
	default:
		return false
	}
	stem, _, _ := strings.Cut(segment, ".")
	stem = strings.ToUpper(strings.TrimRight(stem, " "))
	if kind := stem[:3]; kind == "COM" || kind == "LPT" {
		number := []rune(stem[3:])
		return len(number) == 1 && strings.ContainsRune("0123456789¹²³", number[0])
	}
	return stem == "CON" || stem == "PRN" || stem == "AUX" || stem == "NUL" || stem == "CONIN$" || stem == "CONOUT$"
}
