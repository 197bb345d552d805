// Package transfer turns a tree of ordinary files into keys, and keys into such a tree.
//
// Neither direction overwrites or removes a file outside the store, and both are safe
// to run again.
package transfer

import (
	"bytes"
	"errors"
	"io"
)

// OwnValueFile is the name, inside a folder, of the value of the key that the folder also is.
const OwnValueFile = ".value"

// Result has the fields and meanings of persist.Transfer.
type Result struct {
	Written, Unchanged int
	Skipped            []error
	Renamed            map[string]string
}

func (t *Result) noteName(wanted, got string) {
	if wanted == got {
		return
	}
	if t.Renamed == nil {
		t.Renamed = map[string]string{}
	}
	t.Renamed[wanted] = got
}

// Equal compares two contents, and moves neither reader.
func Equal(s, other *io.SectionReader) (bool, error) {
	size := s.Size()
	if size != other.Size() {
		return false, nil
	}
	const chunk = 256 << 10
	mine, theirs := make([]byte, min(size, chunk)), make([]byte, min(size, chunk))
	for at := int64(0); at < size; at += chunk {
		n := min(size-at, chunk)
		_, err := s.ReadAt(mine[:n], at)
		_, otherErr := other.ReadAt(theirs[:n], at)
		if err := errors.Join(err, otherErr); err != nil || !bytes.Equal(mine[:n], theirs[:n]) {
			return false, err
		}
	}
	return true, nil
}
