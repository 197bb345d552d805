package replica

import (
	"errors"
	"hash"
	"io"
)

// spilledValue reads a received value back from its temporary file, and fails at the end unless
// it still has its hash. That file is never flushed, so the disk may have lost it without a word.
type spilledValue struct {
	file *io.SectionReader
	hash hash.Hash
	want [16]byte
}

func (v *spilledValue) Read(p []byte) (int, error) {
	n, err := v.file.Read(p)
	v.hash.Write(p[:n])
	if errors.Is(err, io.EOF) && [16]byte(v.hash.Sum(nil)) != v.want {
		err = errors.New("the disk has lost a value that was just received")
	}
	return n, err
}

// Seek lets a commit start again. Reading from anywhere else ends in an error.
func (v *spilledValue) Seek(offset int64, whence int) (int64, error) {
	v.hash.Reset()
	return v.file.Seek(offset, whence)
}
