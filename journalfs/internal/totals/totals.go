// Package totals divides a journal's activities into groups, sums each, and puts the groups in order.
//
// Its memory is bounded: the groups that do not fit are sorted in the system's temporary folder.
package totals

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/journalfs/internal/spill"
)

// Memory is how many bytes the table of groups, and each of the two sorts, may take.
const Memory = 6 << 20

// bytesPerGroup is what the table takes for a group, apart from its key.
const bytesPerGroup = 80

// Each calls fn with the total of each group that has any activity, in order, until fn fails.
func Each(ctx context.Context, store *segment.Store, f entry.Filter, b Breakdown, memory int, fn func(Group) error) error {
	keys, err := newKeyCodec(b)
	if err != nil {
		return err
	}
	q, err := entry.Compile(f)
	if err != nil {
		return err
	}
	t := &tally{}
	err = store.WithView(ctx, func(v *segment.View) error {
		if err := t.spilled.Close(); err != nil { // of a try that found the view stale
			return err
		}
		t = &tally{keys: keys, memory: memory, places: map[string]int{}, spilled: spill.Sorter{RunBytes: memory}}
		return v.Sum(ctx, q, keys.detail, t.add)
	})
	r := ranking{keys: keys, reverse: f.Reverse, sorter: spill.Sorter{RunBytes: memory, Keep: f.Limit}}
	if err == nil {
		err = t.drain(func(key []byte, s sum) error { return cmp.Or(ctx.Err(), r.add(key, s)) })
	}
	err = cmp.Or(err, t.spilled.Close())
	if err == nil {
		err = r.drain(func(g Group) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return fn(g)
		})
	}
	return errors.Join(err, r.sorter.Close())
}

// sum is net of cancellations, so that of a part of the journal may be negative.
type sum struct{ count, quantity int64 }

const sumSize = 16

func (s *sum) add(other sum) {
	s.count += other.count
	s.quantity += other.quantity
}

func (s sum) append(dst []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(s.count)), uint64(s.quantity))
}

func parseSum(data []byte) sum {
	return sum{int64(binary.BigEndian.Uint64(data)), int64(binary.BigEndian.Uint64(data[8:]))}
}

// tally sums by key. Whenever its table is full, it moves the partial sums to a sorter.
type tally struct {
	keys         *keyCodec
	places       map[string]int // in sums
	sums         []sum
	size, memory int
	spilled      spill.Sorter
	spills       int

	key, lastKey []byte // neighbours are often in one group
	last         int
}

func (t *tally) add(part *segment.Part) error {
	t.key = t.keys.append(t.key[:0], part)
	if len(t.sums) == 0 || !bytes.Equal(t.key, t.lastKey) {
		place, ok := t.places[string(t.key)]
		if !ok {
			place = len(t.sums)
			t.places[string(t.key)] = place
			t.sums = append(t.sums, sum{})
			t.size += len(t.key) + bytesPerGroup
		}
		t.last, t.key, t.lastKey = place, t.lastKey, t.key
	}
	t.sums[t.last].add(sum{part.Count, part.Quantity})
	if t.size < t.memory {
		return nil
	}
	return t.spill()
}

func (t *tally) eachInTable(fn func(key []byte, s sum) error) error {
	for key, place := range t.places {
		t.key = append(t.key[:0], key...)
		if err := fn(t.key, t.sums[place]); err != nil {
			return err
		}
	}
	return nil
}

func (t *tally) spill() error {
	value := make([]byte, 0, sumSize)
	err := t.eachInTable(func(key []byte, s sum) error { return t.spilled.Add(key, s.append(value)) })
	clear(t.places)
	t.sums, t.size = t.sums[:0], 0
	t.spills++
	return err
}

// drain calls fn once for each key, in no order. It may also call it with an empty sum.
func (t *tally) drain(fn func(key []byte, s sum) error) error {
	if t.spills == 0 {
		return t.eachInTable(fn)
	}
	if err := t.spill(); err != nil {
		return err
	}
	t.places, t.sums = nil, nil
	var current []byte
	var total sum
	err := t.spilled.Drain(func(key, value []byte) error {
		if !bytes.Equal(key, current) {
			if err := fn(current, total); err != nil {
				return err
			}
			current, total = append(current[:0], key...), sum{}
		}
		total.add(parseSum(value))
		return nil
	})
	if err != nil {
		return err
	}
	return fn(current, total)
}

// ranking puts groups in order: by their key up to the end of its period, then by falling quantity, and then by
// the rest of the key.
type ranking struct {
	keys        *keyCodec
	reverse     bool
	sorter      spill.Sorter
	rank, value []byte
}

func (r *ranking) add(key []byte, s sum) error {
	if s.count == 0 {
		return nil
	}
	end := r.keys.periodEnd(key)
	r.rank = append(r.rank[:0], key[:end]...)
	r.rank = append(appendSigned(r.rank, -s.quantity), key[end:]...)
	r.flip(r.rank)
	r.value = s.append(r.value[:0])
	return r.sorter.Add(r.rank, r.value)
}

// flip reverses the order of ranks, which works because none is the start of another.
func (r *ranking) flip(rank []byte) {
	if r.reverse {
		for i := range rank {
			rank[i] = ^rank[i]
		}
	}
}

func (r *ranking) drain(fn func(Group) error) error {
	return r.sorter.Drain(func(rank, value []byte) error {
		r.rank = append(r.rank[:0], rank...)
		r.flip(r.rank)
		end := r.keys.periodEnd(r.rank)
		g, s := r.keys.parse(slices.Delete(r.rank, end, end+signedSize)), parseSum(value)
		g.Count, g.Quantity = s.count, s.quantity
		return fn(g)
	})
}
