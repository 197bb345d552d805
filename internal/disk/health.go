package disk

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/fsjournal/fsjournal/internal/shm"
)

// Counter is a number in the shared page that all writers add to.
type Counter int

// The counters. Their order is a part of the format.
const (
	Commits Counter = iota
	Conflicts
	FailedCommits
	CollectedVersions
	TaskFailures
	counters
)

// Task is work that a store does in the background.
type Task uint32

// The tasks. Their numbers are a part of the format.
const (
	TaskCheckpoint Task = 1 + iota
	TaskGC
	TaskFollow
	TaskLogByHand
)

func (t Task) String() string {
	switch t {
	case TaskCheckpoint:
		return "checkpoint"
	case TaskGC:
		return "gc"
	case TaskFollow:
		return "following the commit log"
	case TaskLogByHand:
		return "logging changes by hand"
	}
	return "background work"
}

// healthWords is the part of the shared page that only monitoring reads. Of a failure it has
// no text, since that could keep the name of a purged key.
type healthWords struct {
	failedAt shm.Word[int64]
	failure  shm.Word[uint64] // the task, above 32 bits of errno or of errnoDamage
	counts   [counters]shm.Word[uint64]
}

const errnoDamage = 1<<32 - 1

func healthWordsAt(r *shm.Region, offset int) healthWords {
	w := healthWords{failedAt: shm.WordAt[int64](r, offset), failure: shm.WordAt[uint64](r, offset+8)}
	for i := range w.counts {
		w.counts[i] = shm.WordAt[uint64](r, offset+16+8*i)
	}
	return w
}

// Count adds one to a counter. Only a writer may call it.
func (d *Dir) Count(c Counter) { d.page.health.counts[c].Add(1) }

// Counted returns a counter's value.
func (d *Dir) Counted(c Counter) uint64 { return d.page.health.counts[c].Load() }

// TaskFailure is a failure in the background.
type TaskFailure struct {
	Task Task
	Time int64
	Err  error
}

// NoteFailure records a failure for [Dir.LastFailure]. A writer's is seen by every process.
func (d *Dir) NoteFailure(task Task, now int64, err error) {
	d.ownFailure.Store(&TaskFailure{task, now, err})
	if d.writer == nil {
		return
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	code := uint64(uint32(errno))
	if errors.Is(err, ErrDamaged) {
		code = errnoDamage
	}
	d.page.health.failure.Store(uint64(task)<<32 | code)
	d.page.health.failedAt.Store(now)
	d.Count(TaskFailures)
}

var errInOtherLog = errors.New("see the log of the program that had the failure")

// LastFailure returns the latest failure that any process has noted, or nil.
func (d *Dir) LastFailure() *TaskFailure {
	at, own := d.page.health.failedAt.Load(), d.ownFailure.Load()
	if at == 0 || own != nil && own.Time >= at {
		return own
	}
	failure := d.page.health.failure.Load()
	last := &TaskFailure{Task(failure >> 32), at, errInOtherLog}
	if code := uint32(failure); code == errnoDamage {
		last.Err = fmt.Errorf("%w; %w", ErrDamaged, errInOtherLog)
	} else if code != 0 {
		last.Err = fmt.Errorf("%w; %w", syscall.Errno(code), errInOtherLog)
	}
	return last
}
