package vfs

import (
	"crypto/rand"
	"io"
	"os"
)

// Zero goes page by page. Linux caches a larger write as one unit, all of which
// every later write and flush would have to go through.
func (f *osFile) Zero(off int64, size int) (done int, err error) {
	page := make([]byte, os.Getpagesize())
	for n := 0; done < size && err == nil; done += n {
		n, err = f.WriteAt(page[:min(len(page), size-done)], off+int64(done))
	}
	return done, err
}

// fillWithNoise is Allocate for systems that have no call for it. Zeros would
// take no space where the file system compresses.
func (f *osFile) fillWithNoise(size int64) error {
	_, err := io.CopyN(io.NewOffsetWriter(f, 0), rand.Reader, size)
	return err
}
