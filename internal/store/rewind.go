package store

import (
	"errors"
	"io"
)

var (
	errSpent   = errors.New("an earlier Commit has read the batch's stream, which cannot seek")
	errStalled = errors.New("the batch's stream stalled in an earlier Commit")
)

// Rewindable is a reader in a batch. A batch may be committed again after a
// conflict, and must not then store only what the reader has left.
type Rewindable struct {
	Source    io.Reader
	read      int64
	abandoned bool // a Read stalled, and may still be running
}

func (r *Rewindable) Read(p []byte) (int, error) {
	n, err := r.Source.Read(p)
	r.read += int64(n)
	return n, err
}

// Rewind goes back to where the first Read began, or fails if the reader cannot seek.
func (r *Rewindable) Rewind() error {
	if r.abandoned {
		return errStalled
	}
	if r.read == 0 {
		return nil
	}
	seeker, ok := r.Source.(io.Seeker)
	if !ok {
		return errSpent
	}
	if _, err := seeker.Seek(-r.read, io.SeekCurrent); err != nil {
		return errors.Join(errSpent, err)
	}
	r.read = 0
	return nil
}

// rewind rewinds the value of a store, if that is a [Rewindable].
func (op *Op) rewind() error {
	if stream, ok := op.value.Stream.(*Rewindable); ok {
		if err := stream.Rewind(); err != nil {
			return KeyError(op.Key, err)
		}
	}
	return nil
}
