package keys

import (
	"net/url"
	"strings"
)

// emptySegment stands for the nothing in "a//b". No escape is so short.
const emptySegment = "%"

var alwaysEscaped = [256]bool{'%': true, '<': true, '>': true, ':': true, '"': true, '\\': true, '|': true, '?': true, '*': true}

// escape spells one segment as a folder's name, or as the stem of a file's.
func escape(segment string, folder bool) string {
	if segment == "" {
		return emptySegment
	}
	// Windows drops a name's trailing dot or space, and a folder must not take
	// a name that one of our files may need.
	last := -1
	if end := segment[len(segment)-1]; folder && (end == '.' || end == ' ') {
		last = len(segment) - 1
	} else if folder && passesForFile(segment) {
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

// passesForFile ignores case, as some file systems do.
func passesForFile(segment string) bool {
	rest, ext, ok := cutLastDot(strings.ToLower(strings.ToUpper(segment)))
	if !ok || ext == lockExt {
		return ok
	}
	_, stamp, ok := cutLastDot(rest)
	_, err := ParseTime(strings.ToUpper(stamp))
	return ok && err == nil && wellFormedExt(ext)
}

func cutLastDot(s string) (before, after string, found bool) {
	i := strings.LastIndexByte(s, '.')
	if i < 0 {
		return s, "", false
	}
	return s[:i], s[i+1:], true
}

// isDevice reports whether Windows takes a name that starts so for a device.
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
