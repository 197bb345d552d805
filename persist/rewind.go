package persist

import (
	"errors"
	"io"
)

var (
	errSpent   = errors.New("an earlier Commit has read the batch's stream, which cannot seek")
	errStalled = errors.New("the batch's stream stalled in an earlier Commit")
)

// batchStream is a reader in a batch. A batch may be committed again after a
// conflict, and must not then store only what the reader has left.
type batchStream struct {
	reader    io.Reader
	read      int64
	abandoned bool // a Read stalled, and may still be running
}

func (s *batchStream) Read(p []byte) (int, error) {
	n, err := s.reader.Read(p)
	s.read += int64(n)
	return n, err
}

func (s *batchStream) rewind() error {
	if s.abandoned {
		return errStalled
	}
	if s.read == 0 {
		return nil
	}
	seeker, ok := s.reader.(io.Seeker)
	if !ok {
		return errSpent
	}
	if _, err := seeker.Seek(-s.read, io.SeekCurrent); err != nil {
		return errors.Join(errSpent, err)
	}
	s.read = 0
	return nil
}
