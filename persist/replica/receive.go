package replica

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

const (
	// maxNewEpochs bounds what a peer can make this store learn in one round.
	maxNewEpochs = 1 << 22
	// A page's values stay in memory if each is small, up to a total. The rest go into a temporary file.
	maxSmallValue = 128 << 10
	maxInMemory   = 64 << 20
)

// receiver is one round in which this side receives.
type receiver struct {
	*session
	generation string     // ours, when the round began
	reached    checkpoint // what has been merged, and saved
	held       bool       // an offer has been left out, so the checkpoint stays before it
	newEpochs  int
	done       int64 // bytes of values
	needsTidy  bool  // conflicts or purges have arrived
}

// page is offers that are committed together, and their values.
type page struct {
	groups  [][]*offer
	offers  map[syncnames.Hash]*offer
	through uint64
	total   int64 // bytes of values in the round
	last    bool

	values   map[content]incoming
	inMemory int64
	spill    vfs.File
	spilled  int64
	remove   func() error
}

// incoming is a value in memory, or else the place of one in the page's temporary file.
type incoming struct {
	data   []byte
	offset int64
}

func (s *session) receive() error {
	round := &receiver{session: s, reached: checkpoint{scope: s.incoming}}
	err := s.expect(frameBegin, func(d *decoder) {
		s.peerName = d.name()
		s.meet(d.name())
		round.reached.head = d.dot()
	})
	if err == nil && round.reached.head != (dot{}) {
		err = round.learn([]epochID{round.reached.head.epoch})
	}
	if err != nil {
		return err
	}
	var at header
	err = s.locked(s.ctx, func() error {
		err := s.refresh(s.ctx, false)
		at, round.generation, round.reached.through = s.header, s.generation, s.merged(s.incoming, round.reached.head)
		return err
	})
	if err != nil {
		return err
	}
	s.round = roundState{at: at}
	err = s.say(frameSince, func(e *encoder) {
		e.text(at.name)
		e.text(round.generation)
		e.uint(round.reached.through)
		e.dot(s.lastMet())
	})
	for last := false; !last && err == nil; {
		last, err = round.receivePage()
	}
	if err == nil {
		err = s.receiveJournals()
	}
	if err == nil && !s.dryRun && (round.needsTidy || !s.tidied) {
		s.tidied, err = true, s.tidy()
	}
	if err != nil {
		return err
	}
	return s.sayDone()
}

// tidy finishes the purges and the retractions that have arrived, and has the application merge conflicts.
func (s *session) tidy() error {
	shared := func(class, key string) bool {
		return s.incoming.contains(class, key) || s.outgoing.contains(class, key)
	}
	failed, purgeErr := s.finishPurges(s.ctx)
	restoreErr := s.restoreRetracted(s.ctx)
	problems, mergeErr := s.mergeConflicts(s.ctx, shared)
	for _, class := range slices.Sorted(maps.Keys(failed)) {
		problem := fmt.Errorf("a purge in class %q: %w", class, failed[class])
		if s.discreet && !s.incoming.touches(class) {
			s.db.Logger().Warn("a purge could not be finished", "error", problem)
		} else {
			problems = append(problems, s.private("a purge in class "+strconv.Quote(class), problem))
		}
	}
	if err := errors.Join(purgeErr, restoreErr, mergeErr); err != nil {
		problems = append(problems, s.private("its work on conflicts or purges", err))
	}
	for _, problem := range problems {
		if err := cmp.Or(s.ctx.Err(), s.complain(problem)); err != nil {
			return err
		}
	}
	return nil
}

// learn asks the peer for some epochs, and for their ancestors, as far as they are not known.
func (r *receiver) learn(ids []epochID) error {
	for _, id := range ids {
		var chain []epochInfo // each is the parent of the one before
		for count := 2; ; count = min(8*count, maxEpochsPerFrame) {
			var known bool
			err := r.inMemory(r.ctx, func() error {
				known = r.epochs[id] != nil || id == epochID{} && len(chain) > 0
				for i := len(chain) - 1; i >= 0 && known; i-- {
					if r.add(chain[i]) == nil {
						return protocolErrorf("an epoch does not follow from its parent")
					}
				}
				return nil
			})
			if err != nil {
				return err
			} else if known {
				break
			}
			if err := r.say(frameAsk, func(e *encoder) { e.raw(id[:]); e.count(count) }); err != nil {
				return err
			}
			err = r.expect(frameEpochs, func(d *decoder) {
				for more := true; more; more = len(d.data) > 0 {
					info := d.epoch()
					r.newEpochs++
					if info.id() != id || r.newEpochs > maxNewEpochs {
						d.fail(errors.New("it has the wrong epochs, or too many"))
					}
					chain, id = append(chain, info), info.parent
				}
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *receiver) receivePage() (last bool, err error) {
	p, err := r.readOffers()
	if err != nil {
		return false, err
	}
	defer func() {
		if p.spill != nil {
			err = errors.Join(err, p.remove())
		}
	}()
	wanted, bits, problems, err := r.choose(p)
	if err != nil {
		return false, err
	}
	if err := r.say(frameWant, func(e *encoder) { e.text(string(bits)) }); err != nil {
		return false, err
	}
	for _, c := range wanted {
		if err := r.readValue(p, c); err != nil {
			return false, err
		}
	}
	// Nothing is committed before the end of the page has proved to be well formed.
	if err := r.expect(frameAck, nil); err != nil {
		return false, err
	}
	result, err := r.apply(p)
	r.report.Received.add(result.Counts)
	if err != nil {
		return false, err
	}
	if p.last {
		r.advance(&r.done, p.total, p.total)
	}
	for _, problem := range slices.Concat(problems, result.problems) {
		if err := r.complain(problem); err != nil {
			return false, err
		}
	}
	return p.last, r.sayCounts(result.Counts, result.moved, nil)
}

func (s *session) sayCounts(counts Counts, moved bool, more func(*encoder)) error {
	s.moved = s.moved || moved
	return s.say(frameAck, func(e *encoder) {
		counts.encode(e)
		e.flags(moved)
		if more != nil {
			more(e)
		}
	})
}

// readOffers reads a page up to its values, and learns its epochs.
func (r *receiver) readOffers() (*page, error) {
	p := &page{offers: map[syncnames.Hash]*offer{}, values: map[content]incoming{}}
	var group []*offer
	var epochs []epochID
	seen, named, size := map[syncnames.ID]bool{}, map[epochID]bool{}, 0
	for {
		kind, payload, err := r.next()
		if err != nil {
			return nil, err
		} else if kind == framePage && len(group) == 0 {
			err := r.decode(kind, payload, func(d *decoder) {
				p.through, p.total = d.upTo(r.reached.head.seq), int64(d.uint())
				d.flags(&p.last)
			})
			if err != nil {
				return nil, err
			}
			return p, r.learn(epochs)
		} else if kind != frameOffer {
			return nil, unexpected(kind)
		}
		o := new(offer)
		if err := r.decode(kind, payload, o.decode); err != nil {
			return nil, err
		}
		size += o.size()
		switch inScope, _ := r.incoming.containsID(o.id); {
		case !inScope || o.hasValues() && !r.incoming.contains(o.id.Class(), o.name):
			return nil, fmt.Errorf("%s/%s: %w", o.id.Class(), o.name, ErrRefused)
		case seen[o.id] || o.through > r.reached.head.seq:
			return nil, protocolErrorf("its offers are out of order")
		case len(seen) == maxGroup || size > maxPageSize:
			return nil, protocolErrorf("it offers too much at once")
		}
		for _, d := range o.vector {
			if !named[d.epoch] {
				named[d.epoch], epochs = true, append(epochs, d.epoch)
			}
		}
		seen[o.id], p.offers[o.id.Hash()], group = true, o, append(group, o)
		if o.ends {
			p.groups, group = append(p.groups, group), nil
		}
	}
}

// choose returns the values that this store needs, and a bit for each offered sibling that asks for them.
func (r *receiver) choose(p *page) (wanted []content, bits []byte, problems []error, err error) {
	classes, asked, bit := r.classes(r.ctx), map[content]bool{}, 0
	err = r.inMemory(r.ctx, func() error {
		for _, o := range slices.Concat(p.groups...) {
			kind, err := classes.kindOf(o.id.Class())
			if err := cmp.Or(err, o.check(&r.lineage)); err != nil {
				return err
			}
			ours := r.recordOf(o.id)
			for _, s := range o.siblings {
				if bit%8 == 0 {
					bits = append(bits, 0)
				}
				switch {
				case !s.live() || kind != plainClass || r.covers(ours.vector, s.dot) || ours.holds(s.content) || asked[s.content]:
				case s.size > r.opts.MaxValue:
					tooLarge := fmt.Errorf("it has %d bytes, over the limit of %d", s.size, r.opts.MaxValue)
					problems = append(problems, store.KeyError(disk.Key{Class: o.id.Class(), Name: o.name}, tooLarge))
				case r.dryRun:
					p.values[s.content] = incoming{}
				default:
					asked[s.content], wanted = true, append(wanted, s.content)
					bits[bit/8] |= 1 << (bit % 8)
				}
				bit++
			}
		}
		return nil
	})
	return wanted, bits, problems, err
}

// readValue adds a value to the page, unless the peer withdraws it.
func (r *receiver) readValue(p *page, c content) (err error) {
	in, hash := &dataReader{w: r.wire, left: c.size}, sha256.New()
	value := incoming{offset: p.spilled}
	if c.size <= maxSmallValue && p.inMemory+c.size <= maxInMemory {
		value.data, p.inMemory = make([]byte, 0, c.size), p.inMemory+c.size
	} else if p.spill == nil {
		p.spill, p.remove, err = r.store.Dir.Scratch(disk.Folder{Class: syncnames.StateClass})
	}
	for err == nil {
		in.data = nil
		err = in.fill()
		hash.Write(in.data)
		r.advance(&r.done, int64(len(in.data)), p.total)
		if value.data != nil {
			value.data = append(value.data, in.data...)
		} else if len(in.data) > 0 {
			_, err = p.spill.WriteAt(in.data, p.spilled)
			p.spilled += int64(len(in.data))
		}
	}
	switch {
	case errors.Is(err, errWithdrawn):
		return nil
	case err != io.EOF: //nolint:errorlint // fill returns it bare
		return err
	case in.left > 0 || [16]byte(hash.Sum(nil)) != c.hash:
		return protocolErrorf("a value does not match its hash")
	}
	p.values[c] = value
	return nil
}
