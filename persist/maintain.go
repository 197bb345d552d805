package persist

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/lockfile"
)

const (
	tick = 250 * time.Millisecond
	// The longer a checkpoint waits, the more versions GC removes before they
	// reach the disk. The sooner it comes, the less there is to recover.
	checkpointAfter = 4 * time.Second
	checkpointSize  = 32 << 20
)

// repeat calls work at every tick from a second after Open until Close, and
// logs each failure that differs from the last.
func (db *DB) repeat(what string, work func() error) {
	timer, last := time.NewTimer(time.Second), ""
	defer timer.Stop()
	for ; ; timer.Reset(tick) {
		select {
		case <-db.closing.Done():
			return
		case <-timer.C:
		}
		if err := work(); err == nil {
			last = ""
		} else if db.closing.Err() == nil && err.Error() != last {
			last = err.Error()
			db.opts.Logger.Error(what+" failed", "store", db.dir.Root, "error", err)
		}
	}
}

// keepFollowing keeps an idle catalog from falling off the end of the log, and
// the spare file from growing old.
func (db *DB) keepFollowing() {
	tidied := time.Now()
	db.repeat("following the commit log", func() error {
		db.dir.DropSpare()
		if time.Since(tidied) > 30*time.Second {
			db.catalog.Tidy()
			tidied = time.Now()
		}
		return cmp.Or(db.log.Verify(), db.catalog.Follow())
	})
}

func (db *DB) keepCheckpointing() {
	// Counted from any process's checkpoint, so that more processes make no more of them.
	retired, since := db.dir.Page().Retired.Load(), time.Now()
	db.repeat("checkpoint", func() error {
		size, due := db.log.Backlog()
		if now := db.dir.Page().Retired.Load(); !due || now != retired {
			retired, since = now, time.Now()
		}
		if size < checkpointSize && time.Since(since) < checkpointAfter {
			return nil
		}
		if !db.opts.NoGC {
			// What fails here is tried again, and reported, by the GC's own loop.
			_, _ = db.collector.Sweep(db.closing, false)
		}
		return vfs.Ignore(db.log.TryCheckpoint(db.closing), lockfile.ErrBusy)
	})
}

// Checkpoint makes the files of all earlier writes durable by themselves, without
// the commit log. That otherwise happens within seconds, and at [DB.Close].
func (db *DB) Checkpoint(ctx context.Context) error { return db.changing(ctx, db.log.Checkpoint) }

// GC makes one pass now, and removes all that retention gives up and that nobody
// is using.
func (db *DB) GC(ctx context.Context) (gc.Report, error) { return db.collect(ctx, "") }

// Collect is [DB.GC] for one class.
func (db *DB) Collect(ctx context.Context, class string) (gc.Report, error) {
	if err := keys.CheckClass(class); err != nil {
		return gc.Report{}, err
	}
	return db.collect(ctx, class)
}

func (db *DB) collect(ctx context.Context, class string) (report gc.Report, err error) {
	err = db.changing(ctx, func(ctx context.Context) (err error) {
		report, err = db.collector.Pass(ctx, class)
		return err
	})
	return report, err
}

// Retention says which versions of a class's keys are kept, and when keys expire.
type Retention = gc.Retention

// Retention returns a class's retention.
func (db *DB) Retention(class string) (r Retention, err error) {
	if err := keys.CheckClass(class); err != nil {
		return r, err
	}
	err = db.during(context.Background(), func() error {
		policy, err := db.settings.Of(class)
		r = policy.Retention
		return err
	})
	return r, err
}

// SetRetention stores a class's retention in the directory, for every process.
// It replaces every field but Permanent, which stays once it is set.
func (db *DB) SetRetention(ctx context.Context, class string, r Retention) error {
	return db.UpdateRetention(ctx, class, func(old *Retention) { *old = r })
}

// UpdateRetention changes some fields of a class's retention and keeps the others,
// whatever other processes set meanwhile. It calls edit once, under a lock, so
// edit must not use the store.
func (db *DB) UpdateRetention(ctx context.Context, class string, edit func(*Retention)) error {
	if err := keys.CheckClass(class); err != nil {
		return err
	}
	return db.changing(ctx, func(ctx context.Context) error { return db.settings.Update(ctx, class, edit) })
}

// ErrCopies means that a purge is not complete, because files that are not the
// store's may hold copies. The error's text names them.
var ErrCopies = gc.ErrCopies

// Purge deletes keys and removes all their files, whatever the class's retention.
// It waits for those who are reading them, and erases them from the commit log.
// Absent keys are no error, so running it again finishes a purge that was cut off.
//
// It deletes no file of a person's. If one in the class may be a copy, such as an
// editor's backup, or if a repair has kept an old log, it fails with [ErrCopies].
func (db *DB) Purge(ctx context.Context, class string, texts ...string) error {
	valid, err := validKeys(class, texts)
	if err != nil {
		return err
	}
	return db.changing(ctx, func(ctx context.Context) error {
		ops := make([]operation, len(valid))
		for i, k := range valid {
			ops[i] = operation{kind: opDelete, key: k, evenExpired: true}
			ops[i].marker.Ext = keys.Deleted
			db.catalog.Distrust(k.Folder())
		}
		return db.collector.Purge(ctx, class, valid, func() error {
			return db.makingRoom(ctx, func() error {
				_, err := db.write(ctx, slices.Clone(ops), premises{}, nil)
				return err
			})
		})
	})
}

// PurgeHistory is [DB.Purge] for all of a class but the values that its keys hold now.
func (db *DB) PurgeHistory(ctx context.Context, class string) error {
	if err := keys.CheckClass(class); err != nil {
		return err
	}
	return db.changing(ctx, func(ctx context.Context) error { return db.collector.PurgeHistory(ctx, class) })
}
