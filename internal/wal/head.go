package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// head is the durable record of which generations recovery must read. A
// generation gets no record before a durable head has announced it, so its
// number is never used twice.
type head struct {
	Seq       uint64
	Salt      uint64
	LastTime  int64
	GCHorizon int64
	_         int64
	Retired   uint32 // this generation and all before it are durable as files
	Begun     uint32 // the newest generation; equal to Retired after a clean close
	SealedEnd uint32 // the length of generation Begun-1, if that is unretired
	_         [2]uint32
}

// The head's file is a ring of slots, so that a torn write leaves the last head
// whole. Each slot has two copies, so that one damaged byte does not bring back
// an older head.
const (
	headFile  = "head"
	headSize  = 64
	headSlots = 8
)

func (h head) slot() (data []byte, offset int64) {
	data, _ = binary.Append(nil, le, h) // its size is fixed, so this cannot fail
	data = le.AppendUint32(data, checksum(data))
	return bytes.Repeat(data, 2), slotOffset(h.Seq)
}

func slotOffset(seq uint64) int64 { return int64(seq%headSlots) * 2 * headSize }

func (h head) newFile() []byte {
	file := make([]byte, headSlots*2*headSize)
	data, offset := h.slot()
	copy(file[offset:], data)
	return file
}

func readHead(d *disk.Dir) (head, error) {
	file, err := vfs.ReadFile(d.FS, d.Meta(headFile))
	if vfs.Ignore(err, fs.ErrNotExist) != nil {
		return head{}, err
	}
	newest := newestHead(file)
	if newest.Seq == 0 {
		return head{}, &disk.DamageError{Path: d.Meta(headFile), Err: errors.New("it is missing or holds no valid copy")}
	}
	return newest, nil
}

// newestHead returns the zero head if the file has no valid copy.
func newestHead(file []byte) (newest head) {
	for ; len(file) >= headSize; file = file[headSize:] {
		const n = headSize - 4
		if le.Uint64(file) <= newest.Seq || le.Uint32(file[n:]) != checksum(file[:n]) {
			continue
		}
		var h head
		if _, err := binary.Decode(file, le, &h); err == nil && h.Begun-h.Retired <= 2 {
			newest = h
		}
	}
	return newest
}
