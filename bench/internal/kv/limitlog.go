package kv

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/fsjournal/fsjournal/bench/internal/group"
)

// flushedLog is the least that a durable write can cost: one data-only flush of
// a file that was written out beforehand. It reads only what an earlier opener wrote.
type flushedLog struct {
	*os.File
	commits group.Committer[Pair]
	buffer  []byte
	earlier map[string][]byte
}

const (
	logHeader = 8 // the lengths of the key and the value
	keyRoom   = 256
)

func openLog(dir string, o Options) (Store, error) {
	path := filepath.Join(dir, "log")
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = writeZeros(path, o.Writes*(logHeader+keyRoom+o.ValueSize))
	}
	if err != nil {
		return nil, err
	}
	l := &flushedLog{earlier: map[string][]byte{}}
	l.commits.Flush = l.flush
	for len(content) > logHeader && binary.LittleEndian.Uint32(content) > 0 {
		keyEnd := logHeader + binary.LittleEndian.Uint32(content)
		end := keyEnd + binary.LittleEndian.Uint32(content[4:])
		l.earlier[string(content[logHeader:keyEnd])] = content[keyEnd:end]
		content = content[end:]
	}
	l.File, err = os.OpenFile(path, os.O_WRONLY, 0)
	return l, err
}

// writeZeros writes page by page: a larger write may be cached as one unit,
// all of which each later flush would have to go through.
func writeZeros(path string, size int) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	page := make([]byte, os.Getpagesize())
	for ; size > 0 && err == nil; size -= len(page) {
		_, err = f.Write(page)
	}
	return errors.Join(err, f.Sync(), f.Close())
}

func (l *flushedLog) Put(key string, value []byte) error { return l.commits.Commit(Pair{key, value}) }

func (l *flushedLog) flush(pairs []Pair) error {
	b := l.buffer[:0]
	for _, p := range pairs {
		b = binary.LittleEndian.AppendUint32(b, uint32(len(p.Key)))
		b = binary.LittleEndian.AppendUint32(b, uint32(len(p.Value)))
		b = append(append(b, p.Key...), p.Value...)
	}
	l.buffer = b
	if _, err := l.Write(b); err != nil {
		return err
	}
	return unix.Fdatasync(int(l.Fd()))
}

func (l *flushedLog) Get(key string) ([]byte, error) {
	if value, ok := l.earlier[key]; ok {
		return slices.Clone(value), nil
	}
	return nil, fs.ErrNotExist
}
