// Package spill holds, in the system's temporary folder, data that a job needs
// again but that would not fit in memory. Nothing outlives Close, nor, where an
// open file can be unlinked, the process.
package spill

import (
	"errors"
	"io"
	"os"
)

// File is a scratch file, made on first use. The zero File is ready.
type File struct {
	file  *os.File
	size  int64
	named bool
}

// Add appends data and returns a reader of it, good until Close.
func (f *File) Add(data []byte) (*io.SectionReader, error) {
	if f.file == nil {
		file, err := os.CreateTemp("", "fsjournal-")
		if err != nil {
			return nil, err
		}
		f.file, f.named = file, os.Remove(file.Name()) != nil
	}
	if _, err := f.file.WriteAt(data, f.size); err != nil {
		return nil, err
	}
	section := io.NewSectionReader(f.file, f.size, int64(len(data)))
	f.size += int64(len(data))
	return section, nil
}

// Close discards the file.
func (f *File) Close() error {
	if f.file == nil {
		return nil
	}
	err := f.file.Close()
	if f.named {
		err = errors.Join(err, os.Remove(f.file.Name()))
	}
	return err
}
