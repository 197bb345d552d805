package queue

import (
	"maps"
	"sync"
	"time"
)

// skipList has the jobs to pass over for a while, because of a problem that their files
// cannot record: they are unreadable, or the disk is full.
type skipList struct {
	mu    sync.Mutex
	byKey map[string]skip
	kept  int // by the last clean-up
}

type skip struct {
	wait
	ends    time.Time // by the monotonic clock, if the wait has not ended by the store's
	problem error
}

// add reports whether the job's problem is a new one.
func (l *skipList) add(key string, w wait, problem error) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byKey == nil {
		l.byKey = map[string]skip{}
	}
	if len(l.byKey) > 2*l.kept {
		maps.DeleteFunc(l.byKey, func(_ string, s skip) bool { return time.Since(s.ends) > time.Hour })
		l.kept = len(l.byKey)
	}
	last, known := l.byKey[key]
	l.byKey[key] = skip{w, time.Now().Add(w.length), problem}
	return !known || last.problem.Error() != problem.Error()
}

// problem returns why a job is to be passed over, or nil.
func (l *skipList) problem(key string, now time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := l.byKey[key]; s.covers(now) && time.Now().Before(s.ends) {
		return s.problem
	}
	return nil
}

// lastLength returns for how long a job was last passed over, or zero.
func (l *skipList) lastLength(key string) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byKey[key].length
}
