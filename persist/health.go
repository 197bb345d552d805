package persist

import (
	"context"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// Health is the state of a store, with the work of all its processes.
type Health struct {
	// The counters survive a restart. They are not durable, so a crash or a restore may reset them.
	Commits            uint64
	Conflicts          uint64 // commits that a failed condition or an outdated read refused
	FailedCommits      uint64 // commits that the operating system refused, as on a full disk
	CollectedVersions  uint64 // files that GC or a purge has removed
	BackgroundFailures uint64 // every attempt counts

	Writers int // the handles that have the store open for writing

	// Backlog is the bytes of the commit log that await a checkpoint, and CheckpointLag is
	// the age of the oldest. That stays under a few seconds in a sound store.
	Backlog       int64
	CheckpointLag time.Duration
	// FlushLag and ApplyLag are the bytes of the log that are not yet durable, and not yet visible.
	FlushLag, ApplyLag int64

	// Blocked means that a committed write's file cannot be created, so later writes fail.
	Blocked bool
	// NeedsRecovery means that the last writer did not close the store. Reads are right, but the
	// files alone may lack its last writes until a program opens the store for writing.
	NeedsRecovery bool

	// These describe the file system of the store's directory. Where the number of
	// inodes is not fixed, both counts are 0.
	DiskBytes, FreeBytes int64
	Inodes, FreeInodes   int64

	LastFailure *Failure // nil if there has been none
}

// Failure is a failed attempt at background work, which the store repeats.
type Failure struct {
	Task string // such as "checkpoint" or "gc"
	Time time.Time
	// Err is the whole error if this handle met it. Of another's, only the cause is known:
	// the operating system's error, or [ErrDamaged].
	Err error
}

// Health returns the store's state. It makes a few system calls for each writer, however
// large the store is, and waits for nobody. A read-only handle can call it too.
func (db *DB) Health(ctx context.Context) (h Health, err error) {
	err = db.store.WhileOpen(ctx, func() error {
		h, err = db.health()
		return err
	})
	return h, err
}

func (db *DB) health() (Health, error) {
	d := db.store.Dir
	if err := d.CheckIdentity(); err != nil {
		return Health{}, err
	}
	writers, _, err := d.Writers()
	if err != nil {
		return Health{}, err
	}
	if !db.ReadOnly() {
		writers++
	}
	lag, err := db.store.Log.Lag()
	if err != nil {
		return Health{}, err
	}
	space, err := d.FS.Space(d.Root)
	if err != nil {
		return Health{}, err
	}
	h := Health{
		Commits: d.Counted(disk.Commits), Conflicts: d.Counted(disk.Conflicts), FailedCommits: d.Counted(disk.FailedCommits),
		CollectedVersions: d.Counted(disk.CollectedVersions), BackgroundFailures: d.Counted(disk.TaskFailures),
		Writers: writers, Backlog: lag.Unretired, FlushLag: lag.Unflushed, ApplyLag: lag.Unapplied,
		Blocked: lag.ApplyFailed, NeedsRecovery: lag.Unrecovered,
		DiskBytes: space.Bytes, FreeBytes: space.FreeBytes, Inodes: space.Inodes, FreeInodes: space.FreeInodes,
	}
	if writers == 0 && h.Backlog > 0 {
		// The last writer has died, unless it has just closed.
		lag, err = db.store.Log.Lag()
		h.NeedsRecovery = lag.Unrecovered || lag.Unretired > 0
	}
	if lag.OldestUnretired != 0 {
		h.CheckpointLag = max(0, db.Now().Sub(time.Unix(0, lag.OldestUnretired)))
	}
	if last := d.LastFailure(); last != nil {
		h.LastFailure = &Failure{last.Task.String(), time.Unix(0, last.Time).UTC(), last.Err}
	}
	return h, err
}

// DiskUsage is the bytes of disk space that a store takes, as du counts them.
type DiskUsage struct {
	Total   int64            // with the commit log, the change log and all else in the directory
	Classes map[string]int64 // with their folders, lock files and files that are not the store's
}

// DiskUsage measures the store. It looks at every file, and includes the classes that are
// links to other disks. Where the system does not tell a file's blocks, it takes its size.
func (db *DB) DiskUsage(ctx context.Context) (u DiskUsage, err error) {
	err = db.store.WhileOpenCancelable(ctx, func(ctx context.Context) error {
		u.Classes, u.Total, err = db.store.Dir.Usage(ctx)
		return err
	})
	return u, err
}
