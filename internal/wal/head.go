package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// head is the durable word on which generations recovery must read. A
// generation gets no record before a durable head has announced it, so its
// number is never used twice.
type head struct {
	Seq           uint64
	Salt          uint64
	LastTime      int64
	GCHorizon     int64
	DeleteHorizon int64
	Retired       uint32 // this generation and all before it are durable as files
	Begun         uint32 // the newest generation; equal to Retired after a clean close
	SealedEnd     uint32 // the length of generation Begun-1, if that is unretired
	_             [2]uint32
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

func (l *Log) openHead() (err error) {
	if l.head, err = l.dir.FS.OpenRW(l.dir.Meta(headFile)); err != nil {
		return err
	}
	info, err := l.head.Stat()
	l.headID = info.ID
	return err
}

// writeHead needs the append lock. After a failure, or a death, the next call
// fills the same slot again.
func (l *Log) writeHead(retired, begun uint32) error {
	p := l.dir.Page()
	h := head{
		Seq: p.HeadSeq.Load() + 1, Salt: p.Salt.Load(), Retired: retired, Begun: begun,
		LastTime: p.LastTime.Load(), GCHorizon: p.GCHorizon.Load(), DeleteHorizon: p.DeleteHorizon.Load(),
	}
	if begun-retired == 2 {
		h.SealedEnd = uint32(l.endOf(begun - 1))
	}
	if err := l.storeHead(h); err != nil {
		return err
	}
	p.HeadSeq.Store(h.Seq)
	p.Begun.Store(begun)
	p.Retired.Store(retired)
	return nil
}

func (l *Log) storeHead(h head) error {
	return l.dir.WithReserve(func() error {
		if _, err := l.head.WriteAt(h.slot()); err != nil {
			return err
		}
		return l.head.SyncData()
	})
}
