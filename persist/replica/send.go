package replica

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/collector"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/persist"
)

const (
	// maxEpochsPerFrame keeps an answer within a frame.
	maxEpochsPerFrame = 16384

	holdPeriod = 10 * time.Minute
	holdPause  = 20 * time.Second
)

// sender is one round in which this side sends.
type sender struct {
	*session
	done, total int64 // bytes of values
	buffer      []byte
	selected    []*record
	hashes      map[syncnames.Hash]bool // of those; nil until needed
}

// send offers the records that the peer lacks, and then the journals' entries.
func (s *session) send() error {
	// An entry that is recorded after this waits for the next round, since the scan may miss the keys of its commit.
	journals, err := s.listJournals()
	if err != nil {
		return err
	}
	release, err := s.holdVersions()
	if err != nil {
		return err
	}
	defer release() //nolint:errcheck // the lock ends even so

	var at header
	var records snapshot
	err = s.locked(s.ctx, func() error {
		if err := s.refresh(s.ctx, false); err != nil {
			return err
		}
		at, records = s.header, s.snapshot()
		return nil
	})
	if err != nil {
		return err
	}
	s.round = roundState{at: at}
	err = s.say(frameBegin, func(e *encoder) {
		e.text(at.name)
		e.text(at.generation)
		e.dot(at.head)
	})
	if err != nil {
		return err
	}
	var since uint64
	var met dot
	err = s.await(frameSince, func(d *decoder) {
		s.peerName = d.name()
		s.meet(d.name())
		since, met = d.upTo(at.head.seq), d.dot()
	})
	if err != nil {
		return err
	}
	round := &sender{session: s}
	if err := round.sendRecords(records, since, at.head.seq); err != nil {
		return err
	}
	if err := release(); err != nil {
		return err
	}
	for _, j := range journals {
		if err := s.sendJournal(j, met); err != nil {
			return err
		}
	}
	if err := s.sayDone(); err != nil {
		return err
	}
	kind, payload, err := s.next()
	if err != nil {
		return err
	} else if kind != frameDone {
		return unexpected(kind)
	}
	return s.hearDone(payload)
}

// holdVersions keeps GC from the versions that the records name, until they have been sent. However slow or many
// the peers are, all holds in all processes end for the last part of each period. A value that goes then is withdrawn.
func (s *session) holdVersions() (release func() error, err error) {
	now := time.Now()
	left := now.Truncate(holdPeriod).Add(holdPeriod - holdPause).Sub(now)
	if left <= 0 {
		return func() error { return nil }, nil
	}
	unlock, err := collector.Hold(s.ctx, s.store.Dir)
	if err != nil {
		return nil, err
	}
	unlock = sync.OnceValue(unlock)
	timer := time.AfterFunc(left, func() { _ = unlock() }) // release returns the error
	return func() error {
		timer.Stop()
		return unlock()
	}, nil
}

// await is [wire.expect] that first answers the peer's questions about epochs.
func (s *session) await(want byte, read func(*decoder)) error {
	for {
		kind, payload, err := s.next()
		switch {
		case err != nil:
			return err
		case kind == want:
			return s.decode(kind, payload, read)
		case kind != frameAsk:
			return unexpected(kind)
		}
		var id epochID
		var count uint64
		err = s.decode(kind, payload, func(d *decoder) {
			d.raw(id[:])
			count = d.upTo(maxEpochsPerFrame)
		})
		if err != nil {
			return err
		}
		var ancestors []epochInfo
		err = s.inMemory(s.ctx, func() error {
			for e := s.epochs[id]; e != nil && uint64(len(ancestors)) < count; e = e.parent {
				ancestors = append(ancestors, e.info())
			}
			return nil
		})
		if err != nil {
			return err
		}
		err = s.say(frameEpochs, func(e *encoder) {
			for _, info := range ancestors {
				e.epoch(info)
			}
		})
		if err != nil {
			return err
		}
	}
}

// choose selects the records that the peer may need, and may have.
func (s *sender) choose(records snapshot, since uint64) error {
	classes := s.classes(s.ctx)
	return s.inMemory(s.ctx, func() error { // a scan may be giving the records their names
		for rec := range records.latest(func(in installment) bool { return in.head > since }) {
			if rec.seq <= since || rec.source == s.peer {
				continue
			}
			class := rec.id.Class()
			inScope, _ := s.outgoing.containsID(rec.id)
			if !inScope || rec.hasValues() && !s.outgoing.contains(class, rec.name) {
				continue
			}
			if kind, err := classes.kindOf(class); err != nil {
				return err
			} else if kind == plainClass && rec.name == "" && rec.hasValues() {
				s.selected = append(s.selected, new(*rec))
			} else if kind == plainClass {
				s.selected = append(s.selected, rec)
			}
		}
		return nil
	})
}

// sendRecords sends groups of records in pages. The receiver commits each page at once.
func (s *sender) sendRecords(records snapshot, since, head uint64) error {
	if err := s.choose(records, since); err != nil {
		return err
	}
	for _, rec := range s.selected {
		s.total += rec.winner().size
	}
	groups := runs(s.selected, func(rec *record) span {
		if rec.tiedTo > since {
			return span{rec.tiedFrom, rec.seq}
		}
		return span{rec.seq, rec.seq}
	})
	var page []offered
	var bytes int64
	size, through := 0, since
	for _, group := range groups {
		for i, rec := range group {
			o, err := s.offerOf(rec)
			if err != nil {
				return err
			} else if rec.width() > maxOffered {
				return store.KeyError(rec.key(), fmt.Errorf("it has over %d conflicts or writers", maxOffered))
			}
			bytes, size = bytes+rec.winner().size, size+o.size()
			last, overfull := i == len(group)-1, len(page)+1 == maxGroup || size > maxPageSize-maxFrame
			if last {
				through = rec.seq
			}
			o.ends, o.through = last || overfull, through
			page = append(page, offered{o, rec})
			if overfull || last && (len(page) >= pageOffers || bytes >= pageBytes) {
				if err := s.sendPage(page, through, false); err != nil {
					return err
				}
				page, bytes, size = page[:0], 0, 0
			}
		}
	}
	return s.sendPage(page, head, true)
}

type offered struct {
	offer
	record *record
}

// offerOf gives the winner the TTL that it has left.
func (s *sender) offerOf(rec *record) (o offer, err error) {
	o = offer{id: rec.id, name: rec.name, register: rec.register}
	o.siblings = s.withoutSecretNames(o.siblings)
	if rec.file.ttl == 0 {
		return o, nil
	}
	err = s.store.WhileOpen(s.ctx, func() error {
		policy, err := s.store.Settings.Of(rec.id.Class())
		now := s.store.Now()
		o.siblings = slices.Clone(o.siblings)
		o.siblings[o.index(o.winner().dot)].ttl = policy.RemainingTTL(rec.version(), now, now)
		return err
	})
	return o, err
}

func (s *sender) sendPage(page []offered, through uint64, last bool) error {
	for _, o := range page {
		if err := s.put(frameOffer, o.encode); err != nil {
			return err
		}
	}
	err := s.say(framePage, func(e *encoder) {
		e.uint(through)
		e.uint(uint64(s.total))
		e.flags(last)
	})
	if err != nil {
		return err
	}
	// The answer has a bit for each sibling, which asks for its value.
	var wanted string
	siblings := 0
	for _, o := range page {
		siblings += len(o.siblings)
	}
	if err := s.await(frameWant, func(d *decoder) { wanted = d.text() }); err != nil {
		return err
	} else if len(wanted) != (siblings+7)/8 {
		return protocolErrorf("it asks for values that were not offered")
	}
	bit := 0
	for _, o := range page {
		for _, sibling := range o.siblings {
			if wanted[bit/8]>>(bit%8)&1 != 0 && sibling.live() {
				if err := s.sendValue(o.record, sibling.content); err != nil {
					return err
				}
			} else if sibling.dot == o.winner().dot {
				s.advance(&s.done, sibling.size, s.total)
			}
			bit++
		}
	}
	if err := s.say(frameAck, nil); err != nil {
		return err
	}
	return s.awaitCounts(nil)
}

// awaitCounts reads what the peer has made of a page or a journal.
func (s *session) awaitCounts(more func(*decoder)) error {
	return s.expect(frameAck, func(d *decoder) {
		var counts Counts
		var moved bool
		counts.decode(d)
		d.flags(&moved)
		s.report.Sent.add(counts)
		s.moved = s.moved || moved
		if more != nil {
			more(d)
		}
	})
}

// sendValue withdraws a value that cannot be read, or that is not what its record says.
func (s *sender) sendValue(rec *record, c content) error {
	value := s.localValue(s.ctx, rec, c)
	defer value.close()
	out := &dataWriter{w: s.wire}
	if size := int(min(c.size+1, dataSize)); len(s.buffer) < size {
		s.buffer = make([]byte, size)
	}
	var readErr error
	for readErr == nil && out.err == nil {
		var n int
		n, readErr = value.Read(s.buffer)
		_, _ = out.Write(s.buffer[:n]) // out keeps the error
		s.advance(&s.done, int64(n), s.total)
	}
	whole := readErr == io.EOF //nolint:errorlint // Read returns it bare
	if out.err != nil || s.ctx.Err() != nil || errors.Is(readErr, persist.ErrClosed) {
		return errors.Join(out.err, s.ctx.Err(), readErr)
	} else if !whole {
		if err := s.complain(store.KeyError(rec.key(), readErr)); err != nil {
			return err
		}
	}
	return s.put(frameEnd, func(e *encoder) { e.flags(whole) })
}

var errChanged = errors.New("it was changed or removed during the sync")

// localValue reads one of a record's values, and fails unless it has the recorded content.
// It opens the file only when it is read.
type localValue struct {
	open    func() (*store.File, error)
	want    content
	path    func(disk.Version) string
	edited  int64
	damage  error // what it means if the file is unchanged, and yet has other content
	file    *store.File
	section io.Reader
	hash    hash.Hash
}

func (r *Replica) localValue(ctx context.Context, rec *record, c content) *localValue {
	v := &localValue{want: c, path: r.store.Dir.Path, hash: sha256.New(), damage: disk.ErrChecksum}
	if rec.file.unreadable && codec.Structured(c.ext) {
		v.damage = fmt.Errorf("it is not valid as .%s", c.ext)
	}
	if c == rec.winner().content {
		v.edited = rec.file.edited
		v.open = func() (*store.File, error) { return r.store.OpenVersion(ctx, rec.version()) }
	} else {
		v.open = func() (*store.File, error) {
			return r.store.OpenFile(ctx, disk.Key{Class: syncnames.ConflictClass, Name: copyKey(rec.id, c)})
		}
	}
	return v
}

func (v *localValue) Read(p []byte) (n int, err error) {
	if v.file == nil {
		v.file, err = v.open()
		if errors.Is(err, persist.ErrCollected) || errors.Is(err, persist.ErrNotFound) {
			return 0, errChanged
		} else if err != nil {
			return 0, err
		}
		v.section = io.NewSectionReader(v.file, 0, min(v.want.size, v.file.Info.Size))
	}
	n, err = v.section.Read(p)
	v.hash.Write(p[:n])
	if err != io.EOF { //nolint:errorlint // Read returns it bare
		return n, err
	}
	v.close()
	switch f := v.file; {
	case f.Info.Size == v.want.size && [16]byte(v.hash.Sum(nil)) == v.want.hash:
		return n, io.EOF
	case f.Class == syncnames.ConflictClass:
		return n, fmt.Errorf("the loser of its conflict has been changed; resolve that conflict (%s): %w", v.path(f.Version), errChanged)
	case f.Info.Size == v.want.size && f.EditedAt(f.Info) == v.edited:
		return n, &persist.DamageError{Path: v.path(f.Version), Err: v.damage}
	}
	return n, errChanged
}

func (v *localValue) close() {
	if v.file != nil {
		_ = v.file.Close() // it was only read
	}
}
