package wal

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

const readAhead = 256 << 10

// scanner reads the records of one generation, in order.
type scanner struct {
	file  io.ReaderAt
	salt  uint64
	pos   Pos
	limit int64  // nothing is read from this offset on
	buf   []byte // what has been read from pos on
}

// fill reports whether size bytes could be had. It never reuses memory, so
// records stay valid.
func (s *scanner) fill(size int) (bool, error) {
	left := s.limit - s.pos.offset()
	if len(s.buf) >= size || int64(size) > left {
		return len(s.buf) >= size, nil
	}
	buf := make([]byte, min(left, int64(max(size, readAhead))))
	have := copy(buf, s.buf)
	n, err := s.file.ReadAt(buf[have:], s.pos.offset()+int64(have))
	s.buf = buf[:have+n]
	return len(s.buf) >= size, vfs.Ignore(err, io.EOF)
}

// next returns the record at pos and its bytes, or [ErrUnreadable].
func (s *scanner) next() (Record, []byte, error) {
	if _, err := s.fill(headerSize); err != nil {
		return Record{}, nil, err
	}
	h, ok := parseHeader(s.buf, s.salt, s.pos)
	if !ok {
		return Record{}, nil, ErrUnreadable
	}
	size := headerSize + int(h.size)
	ok, err := s.fill(size)
	if err != nil {
		return Record{}, nil, err
	}
	if !ok || checksum(s.buf[headerSize:size]) != h.sum {
		return Record{}, nil, ErrUnreadable
	}
	raw := s.buf[:size]
	ops, ok := decode(raw[headerSize:])
	if !ok {
		return Record{}, nil, ErrUnreadable
	}
	s.pos, s.buf = s.pos+Pos(size), s.buf[size:]
	files, notes := split(ops)
	return Record{h.pos, s.pos, h.time, files, notes}, raw, nil
}

// flushedLater reports whether any record past pos says that pos was durable.
func (s *scanner) flushedLater() (bool, error) {
	bad, salt := s.pos, le.AppendUint64(nil, s.salt)
	for {
		if ok, err := s.fill(headerSize); !ok || err != nil {
			return false, err
		}
		if h, ok := parseHeader(s.buf, s.salt, s.pos); ok && h.flushed > bad {
			return true, nil
		}
		skip := 1 + bytes.Index(s.buf[1:], salt)
		if skip == 0 {
			skip = len(s.buf) - len(salt)
		}
		s.pos, s.buf = s.pos+Pos(skip), s.buf[skip:]
	}
}

// scannerToEnd returns a scanner from pos to the end of its file.
func (l *Log) scannerToEnd(salt uint64, pos Pos) (*scanner, error) {
	info, err := l.file(pos).Stat()
	return &scanner{file: l.file(pos), salt: salt, pos: pos, limit: min(info.Size, maxOffset)}, err
}

// Read calls each for the records from one position up to another.
func (l *Log) Read(from, to Pos, each func(Record) error) error {
	return l.read(from, to, func(r Record, _ []byte) error { return each(r) })
}

func (l *Log) read(from, to Pos, each func(r Record, raw []byte) error) error {
	for ; from < to; from = startOf(from.gen() + 1) {
		end := to
		if from.gen() < to.gen() {
			end = l.endOf(from.gen())
			if end.gen() != from.gen() {
				return ErrUnreadable
			}
		}
		s := scanner{file: l.file(from), salt: l.dir.Page().Salt.Load(), pos: from, limit: end.offset()}
		for s.pos < end {
			record, raw, err := s.next()
			if err == nil {
				err = each(record, raw)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// readUnretired calls each for the records that the head leaves to recovery,
// trusting nothing in the page. It returns where each generation ends.
func (l *Log) readUnretired(h head, each func(r Record, raw []byte) error) (ends []Pos, err error) {
	for gen := h.Retired + 1; gen-1 != h.Begun; gen++ {
		s, err := l.scannerToEnd(h.Salt, startOf(gen))
		for err == nil {
			var record Record
			var raw []byte
			record, raw, err = s.next()
			if err == nil {
				err = each(record, raw)
			}
		}
		if !errors.Is(err, ErrUnreadable) {
			return nil, err
		}
		// Of two unflushed records, the later may reach the disk without the earlier. So
		// a bad record is the end of the log, unless it is known to have been flushed.
		end := s.pos
		damaged := end.offset() < int64(h.SealedEnd)
		if gen == h.Begun {
			if damaged, err = s.flushedLater(); err != nil {
				return nil, err
			}
		}
		if damaged {
			return nil, &disk.DamageError{Path: l.path(end), Err: fmt.Errorf("the committed record at byte %d cannot be read", end.offset())}
		}
		ends = append(ends, end)
	}
	return ends, nil
}

func (l *Log) rewrite(r Record, raw []byte) error {
	_, err := l.file(r.Pos).WriteAt(raw, r.Pos.offset())
	return err
}
