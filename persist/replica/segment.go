package replica

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/persist"
)

const segmentMagic = "fsjournal sync state 1\n"

// A checkpoint says that this store has merged a peer's records in a scope up to a sequence
// number. It holds for a peer whose history goes on from the head that it had then.
type checkpoint struct {
	scope   Scope
	head    dot
	through uint64
}

// header is the part of the state that every segment holds whole.
type header struct {
	name        string     // the store's, for its peers' journals
	generation  string     // changes whenever records are lost
	head        dot        // the last change to a record
	cursor      wal.Cursor // the local writes up to here have been recorded
	checkpoints []checkpoint
	meetings    []meeting
	metaFolder  uint64 // the inode of the store's own folder, when those of the classes were noted
	classStates map[string]classState
}

// link identifies a segment.
type link struct {
	number uint64 // 0 for none
	sum    [sha256.Size]byte
}

// A segment is one file of the state. Its records replace those of the segments before it.
type segment struct {
	previous link
	header
	epochs  []epochInfo // parents first
	records []*record
}

func (s *segment) encode() (data []byte, sum [sha256.Size]byte) {
	e := encoder{data: append(make([]byte, 0, 256+96*len(s.records)), segmentMagic...)}
	e.uint(s.previous.number)
	e.raw(s.previous.sum[:])
	e.text(s.name)
	e.text(s.generation)
	e.dot(s.head)
	e.int(int64(s.cursor.History))
	e.int(int64(s.cursor.Pos))
	e.uint(uint64(s.cursor.Sum))
	e.count(len(s.checkpoints))
	for _, c := range s.checkpoints {
		e.scope(c.scope)
		e.dot(c.head)
		e.uint(c.through)
	}
	e.count(len(s.meetings))
	for _, m := range s.meetings {
		e.raw(m.with[:])
		e.dot(m.head)
	}
	e.int(int64(s.metaFolder))
	e.count(len(s.classStates))
	for _, class := range slices.Sorted(maps.Keys(s.classStates)) {
		c := s.classStates[class]
		e.text(class)
		e.int(int64(c.folder))
		e.uint(c.removal.since)
		e.int(c.removal.last)
		e.flags(c.removal.emptied)
	}
	e.count(len(s.epochs))
	for _, info := range s.epochs {
		e.epoch(info)
	}
	e.count(len(s.records))
	for _, r := range s.records {
		e.text(string(r.id))
		e.register(r.register)
		e.flags(r.shared, r.unpurged, r.file.pending, r.file.unsure, r.file.unreadable)
		e.uint(r.seq)
		e.uint(r.tiedFrom)
		e.uint(r.tiedTo)
		e.int(r.file.time)
		e.int(int64(r.file.ttl))
		e.int(r.file.edited)
	}
	sum = sha256.Sum256(e.data)
	return append(e.data, sum[:]...), sum
}

func decodeSegment(data []byte) (s *segment, sum [sha256.Size]byte, err error) {
	body := data[:max(0, len(data)-sha256.Size)]
	sum = sha256.Sum256(body)
	if !bytes.Equal(sum[:], data[len(body):]) {
		return nil, sum, errors.New("its content does not match its checksum")
	}
	body, known := bytes.CutPrefix(body, []byte(segmentMagic))
	if !known {
		return nil, sum, fmt.Errorf("the sync state: %w", persist.ErrFormat)
	}
	s = new(segment)
	d := decoder{data: body}
	s.previous.number = d.uint()
	d.raw(s.previous.sum[:])
	s.name, s.generation, s.head = d.text(), d.text(), d.dot()
	s.cursor.History, s.cursor.Pos, s.cursor.Sum = uint64(d.int()), uint64(d.int()), uint32(d.upTo(math.MaxUint32))
	for range d.count(maxCheckpoints) {
		s.checkpoints = append(s.checkpoints, checkpoint{d.scope(), d.dot(), d.uint()})
	}
	s.meetings = make([]meeting, d.count(maxMeetings))
	for i := range s.meetings {
		d.raw(s.meetings[i].with[:])
		s.meetings[i].head = d.dot()
	}
	s.metaFolder, s.classStates = uint64(d.int()), map[string]classState{}
	for range d.count(math.MaxInt) {
		class, c := d.text(), classState{uint64(d.int()), removal{since: d.uint(), last: d.int()}}
		d.flags(&c.removal.emptied)
		s.classStates[class] = c
	}
	for range d.count(math.MaxInt) {
		s.epochs = append(s.epochs, d.epoch())
	}
	for n := d.count(math.MaxInt); n > 0 && d.err == nil; n-- {
		r := &record{id: syncnames.ID(d.text()), register: d.register(math.MaxInt)}
		d.flags(&r.shared, &r.unpurged, &r.file.pending, &r.file.unsure, &r.file.unreadable)
		r.seq, r.tiedFrom, r.tiedTo = d.uint(), d.uint(), d.uint()
		r.file.time, r.file.ttl, r.file.edited = d.int(), time.Duration(d.int()), d.int()
		if !r.id.Valid() {
			d.fail(errors.New("it has a malformed key"))
		}
		s.records = append(s.records, r)
	}
	return s, sum, d.finish()
}
