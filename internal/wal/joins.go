package wal

import (
	"math"
	"math/rand/v2"
	"sync"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// joining stands for a join's tail until that has been read.
const joining = math.MaxUint64

func joinAt(p *disk.Page, n uint64) disk.Join { return p.RecentJoins[n%uint64(len(p.RecentJoins))] }

// recordJoin tells other processes where the log ended when this writer opened the store. It
// needs the gate. The tail is read last, so it is past all that anyone saw under the earlier count.
func (l *Log) recordJoin() {
	p := l.dir.Page()
	n := p.Joins.Load() + 1
	join := joinAt(p, n)
	join.ID.Store(rand.Uint64())
	join.Tail.Store(joining)
	p.Joins.Store(n)
	join.Tail.Store(p.Tail.Load())
}

// seenJoin is the last join that this process has seen, and how far the log had come before the next.
type seenJoin struct {
	mu        sync.Mutex
	known     bool
	count, id uint64
	applied   Pos
}

// start is for a store without a writer, whose log ends at a position.
func (s *seenJoin) start(d *disk.Dir, count uint64, end Pos) {
	s.known, s.count, s.id, s.applied = d.Mapped(), count, joinAt(d.Page(), count).ID.Load(), end
}

// checkJoins fails the store if a writer has opened it at an earlier position than this process had
// seen. That shows an older copy which was written into the same files, even after new writes have
// taken its log past that position. It makes no system call.
func (l *Log) checkJoins() {
	p, seen := l.dir.Page(), &l.seenJoin
	seen.mu.Lock()
	defer seen.mu.Unlock()
	applied := l.applied() // first, so that it is from before any join that the count lacks
	count := p.Joins.Load()
	// After a crash the count may start anywhere, and so may wrap.
	since := func(count uint64) int64 { return int64(count - seen.count) }
	older := since(count) < 0 || joinAt(p, seen.count).ID.Load() != seen.id
	remembered := func(count uint64) bool { return since(count) < int64(len(p.RecentJoins))-1 }
	for n := int64(1); !older && n <= since(count) && remembered(count); n++ {
		older = Pos(joinAt(p, seen.count+uint64(n)).Tail.Load()) < seen.applied
	}
	if older && seen.known && remembered(p.Joins.Load()) {
		_ = l.overwritten() // callers return the Dir's error
	}
	if last := joinAt(p, count); last.Tail.Load() != joining {
		seen.known, seen.count, seen.id, seen.applied = true, count, last.ID.Load(), applied
	}
}
