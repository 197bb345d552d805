package wal

import (
	"bytes"
	"slices"
	"sync"
)

// These bound how many records are remembered, and the size of each.
const (
	rememberedRecords = 128
	maxRemembered     = 16 << 10
	maxRememberedOps  = 8
)

// ownRecords is the last few records that this process has appended.
type ownRecords struct {
	mu          sync.Mutex
	ring        [rememberedRecords]Record
	next        int
	lostRecords uint64 // Page.LostRecords when they were appended
}

// remember keeps a copy of a record, with only the values that are deferred.
func (o *ownRecords) remember(c *commit) {
	if c.End-c.Pos > maxRemembered || len(c.Ops)+len(c.Notes) > maxRememberedOps {
		return
	}
	r := c.Record
	r.Ops = slices.Clone(r.Ops)
	for i, op := range r.Ops {
		r.Ops[i].Draft, r.Ops[i].Data = nil, nil
		if op.Deferred {
			r.Ops[i].Data = bytes.Clone(op.Data) // the caller may reuse its bytes
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.lostRecords != c.lostRecords {
		o.lostRecords = c.lostRecords
		clear(o.ring[:])
	}
	o.ring[o.next], o.next = r, (o.next+1)%len(o.ring)
}

func (o *ownRecords) at(pos Pos, lostRecords uint64) (Record, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for age := 1; age <= len(o.ring) && o.lostRecords == lostRecords; age++ {
		if r := &o.ring[(o.next-age+len(o.ring))%len(o.ring)]; r.Pos <= pos {
			return *r, r.Pos == pos && r.End > pos
		}
	}
	return Record{}, false
}

// Follow is [Log.Read] for a caller that needs only deferred values, and changes nothing in a record.
// It makes no system call for the records that this process has just committed.
func (l *Log) Follow(from, to Pos, each func(Record) error) error {
	for from < to {
		r, ok := l.appended.at(from, l.LostRecords())
		// If an unflushed record's writer has left, only the log's file shows whether a failed flush has lost it.
		if !ok || r.End > l.flushed() && !l.isAwaited(r.Pos) {
			return l.Read(from, to, each)
		}
		if err := each(r); err != nil {
			return err
		}
		from = r.End
	}
	return nil
}

func (l *Log) isAwaited(pos Pos) bool {
	l.ownMu.Lock()
	defer l.ownMu.Unlock()
	return l.own[pos] != nil
}
