package reliability

import (
	"fmt"
	"strconv"
	"strings"
)

// label stands for a value in the models. It is a name and a size, from which
// the value's bytes follow, so that any damage to them shows.
type label string

// The sizes of values: within one block, over several, and kept out of the log.
const (
	small  = 40
	medium = 9000
	large  = 130 << 10
)

func sized(name string, size int) label { return label(fmt.Sprint(name, "*", size)) }

func (l label) size() int {
	size, _ := strconv.Atoi(string(l[strings.LastIndexByte(string(l), '*')+1:]))
	return size
}

func (l label) value() string {
	line := string(l) + "\n"
	return strings.Repeat(line, 1+min(l.size(), 1<<24)/len(line))
}

// labelOf reverses [label.value]. Other bytes get a label that nothing matches.
func labelOf(data []byte) label {
	first, _, _ := strings.Cut(string(data[:min(len(data), 100)]), "\n")
	if l := label(first); l.value() == string(data) {
		return l
	}
	return label(fmt.Sprintf("%s %d bytes: %.30q", damaged, len(data), data))
}

const damaged = "DAMAGED"
