// Package spill holds, in the system's temporary folder, data that a job needs
// again but that would not fit in memory. Nothing outlives Close, nor, where an
// open file can be unlinked, the process.
package spill

import (
	"errors"
	"fmt"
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
	return f.addFrom(func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

func (f *File) addFrom(write func(io.Writer) error) (*io.SectionReader, error) {
	if f.file == nil {
		file, err := os.CreateTemp("", "fsjournal-")
		if err != nil {
			return nil, noRoom(err)
		}
		f.file, f.named = file, os.Remove(file.Name()) != nil
	}
	w := io.NewOffsetWriter(f.file, f.size)
	if err := write(w); err != nil {
		return nil, noRoom(err)
	}
	size, err := w.Seek(0, io.SeekCurrent)
	section := io.NewSectionReader(f.file, f.size, size)
	f.size += size
	return section, err
}

func noRoom(err error) error {
	return fmt.Errorf("this needs room in the temporary folder, which TMPDIR can name: %w", err)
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
