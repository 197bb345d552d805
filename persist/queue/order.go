package queue

import (
	"context"
	"iter"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// scan is one search for a job to take.
type scan struct {
	now     time.Time
	anyWait bool      // later/ has a job
	soonest time.Time // when to look again, if nothing is written meanwhile
	problem error     // of the first job that was passed over for one
}

func (s *scan) lookAgainAt(t time.Time) {
	if t.Before(s.soonest) {
		s.soonest = t
	}
}

// putAt returns when a job in jobs/ became due.
func (s *scan) putAt(p place, v persist.Version) time.Time {
	at, _, _ := parseID(p.id)
	if at.After(s.now) {
		return v.Time // IDs stay in the future for a while after the clock has gone back
	}
	return at
}

// dueJobs yields the jobs whose keys say that they are due, the one that has been due longest
// first. It reads no further into later/ than that, however many jobs wait there.
func (q *Queue) dueJobs(ctx context.Context, s *scan) iter.Seq2[place, error] {
	return func(yield func(place, error) bool) {
		var nextWaited func() (place, error, bool)
		var waited place
		var waitedErr error
		more := s.anyWait
		if more {
			var stop func()
			nextWaited, stop = iter.Pull2(q.endedWaits(ctx, s))
			defer stop()
			waited, waitedErr, more = nextWaited()
		}
		yieldWaited := func(upTo time.Time) bool {
			for ; more && !waited.until.After(upTo); waited, waitedErr, more = nextWaited() {
				if !yield(waited, waitedErr) {
					return false
				}
			}
			return true
		}
		for v, err := range q.search(ctx, jobsFolder) {
			p := placeOf(v.Key)
			if more && !yieldWaited(s.putAt(p, v)) || !yield(p, err) {
				return
			}
		}
		yieldWaited(s.now)
	}
}

// endedWaits yields the jobs in later/ whose waits have ended, in that order.
func (q *Queue) endedWaits(ctx context.Context, s *scan) iter.Seq2[place, error] {
	return func(yield func(place, error) bool) {
		for v, err := range q.search(ctx, laterFolder) {
			p := placeOf(v.Key)
			if p.until.After(s.now) {
				s.lookAgainAt(p.until)
				return
			}
			if !yield(p, err) {
				return
			}
		}
	}
}

// search yields a folder's keys. It asks for a few at first, which is all that most scans need.
func (q *Queue) search(ctx context.Context, folder string) iter.Seq2[persist.Version, error] {
	const few = 4
	return func(yield func(persist.Version, error) bool) {
		found := 0
		rest := persist.Query{Class: q.class, Prefix: folder}
		for v, err := range q.db.Search(ctx, persist.Query{Class: q.class, Prefix: folder, Limit: few}) {
			if !yield(v, err) || err != nil {
				return
			}
			found, rest.After = found+1, v.Key
		}
		if found == few {
			q.db.Search(ctx, rest)(yield)
		}
	}
}
