package queue

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// clock is the store's clock. It notices when that goes back.
type clock struct {
	read func() time.Time

	mu       sync.Mutex
	last     time.Time // reading
	setBacks int
	// These are the times in the last IDs, of jobs that were put with and without a delay.
	lastDelayed, lastReady time.Time
}

// now also returns how often the clock has been seen to go back.
func (c *clock) now() (time.Time, int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.read().UTC() // which drops any monotonic reading
	if now.Before(c.last) {
		c.setBacks++
		c.lastDelayed, c.lastReady = time.Time{}, time.Time{}
	}
	c.last = now
	return now, c.setBacks
}

// nextID returns the present, or else the first time that is after both floor and *last,
// which is one of the clock's fields. So IDs keep their order under a coarse clock.
func (c *clock) nextID(last *time.Time, floor time.Time) time.Time {
	now, _ := c.now()
	c.mu.Lock()
	defer c.mu.Unlock()
	*last = slices.MaxFunc([]time.Time{now, floor.Add(1), last.Add(1)}, time.Time.Compare)
	return *last
}

// strays lists the jobs in later/ whose keys do not say when they are due. Either the wait
// starts in the future, because the clock has gone back, or a person has made up the name.
//
// Their keys stay as they are, since the clock may be the wrong one and be set forward again.
type strays struct {
	mu       sync.Mutex
	jobs     []*stray // by due time
	listedAt time.Time
	setBacks int
	lastKey  string // of later/, when a wait that starts in the future last came last
}

type stray struct {
	place
	due  time.Time
	gone atomic.Bool
}

// relistAfter bounds how long a stray can go unnoticed. Only names are listed, from memory.
const relistAfter = time.Minute

// clockRecord lets a delay that has started again go on across restarts.
type clockRecord struct {
	Noticed time.Time `json:"noticed"` // by the clock that is behind
	Latest  time.Time `json:"latest"`  // of the starts of the waits that were then in the future
}

// currentStrays returns the strays by due time, and the time. It takes the last key of later/,
// which shows a leap of the clock that only another process has seen.
func (q *Queue) currentStrays(ctx context.Context, lastKey string) ([]*stray, time.Time, error) {
	s := &q.strays
	s.mu.Lock()
	defer s.mu.Unlock()
	now, setBacks := q.clock.now()
	newStray := placeOf(lastKey).start().After(now) && lastKey > s.lastKey
	if newStray || setBacks != s.setBacks || now.Sub(s.listedAt) >= relistAfter {
		jobs, err := q.listStrays(ctx)
		if err != nil {
			return nil, now, err
		}
		now, _ = q.clock.now()
		s.jobs, s.listedAt, s.setBacks, s.lastKey = jobs, now, setBacks, ""
		if placeOf(lastKey).start().After(now) {
			s.lastKey = lastKey
		}
	}
	for len(s.jobs) > 0 && s.jobs[0].gone.Load() {
		s.jobs = s.jobs[1:]
	}
	return s.jobs, now, nil
}

// listStrays makes a retry due at once. A delay starts again instead, since a job that was put
// for next month must not run because of one boot without the time.
func (q *Queue) listStrays(ctx context.Context) ([]*stray, error) {
	var all, delayed []*stray
	var latest time.Time
	now, _ := q.clock.now()
	for v, err := range q.db.Search(ctx, persist.Query{Class: q.class, Prefix: laterFolder}) {
		if err != nil {
			return nil, err
		}
		p := placeOf(v.Key)
		if p.start().After(now) {
			now, _ = q.clock.now() // the wait may have started during this listing
		}
		if p.length > 0 && !p.start().After(now) {
			continue
		}
		job := &stray{place: p}
		all = append(all, job)
		if p.key == firstKey(p.id) {
			delayed = append(delayed, job)
			latest = slices.MaxFunc([]time.Time{latest, p.start()}, time.Time.Compare)
		}
	}
	restart, err := q.restartOfDelays(ctx, now, latest)
	for _, job := range delayed {
		job.due = restart.Add(job.length)
	}
	slices.SortFunc(all, func(a, b *stray) int { return cmp.Or(a.due.Compare(b.due), cmp.Compare(a.key, b.key)) })
	return all, err
}

// restartOfDelays returns the time from which to count the delays that start in the future.
// The last of them starts at latest, which is zero if there are none.
func (q *Queue) restartOfDelays(ctx context.Context, now, latest time.Time) (time.Time, error) {
	record, v, _, err := readRecord[clockRecord](ctx, q.db, q.class, clockKey)
	var b persist.Batch
	switch {
	case err != nil || latest.IsZero() && v.IsZero():
		return now, err
	case latest.IsZero():
		b.Delete(q.class, clockKey)
	case record.Noticed.After(now) || latest.After(record.Latest):
		b.Store(q.class, clockKey, clockRecord{now, latest}, persist.Ext("json"), persist.UseReserve())
	default:
		return record.Noticed, nil
	}
	if _, err := q.db.Commit(ctx, &b); !vfs.IsFull(err) {
		return now, err
	}
	return now, nil // these delays must not keep other jobs from draining
}
