package persist

import (
	"context"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/keys"
)

// Checkpoint makes the files of all earlier writes durable by themselves, without
// the commit log, and so makes those that are [Deferred]. That otherwise happens within seconds, and at [DB.Close].
func (db *DB) Checkpoint(ctx context.Context) error {
	return db.store.WhileOpenWritable(ctx, db.store.Log.Checkpoint)
}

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
	err = db.store.WhileOpenWritable(ctx, func(ctx context.Context) (err error) {
		report, err = db.store.Collector.Pass(ctx, class)
		return err
	})
	return report, err
}

// Retention returns a class's retention.
func (db *DB) Retention(class string) (r Retention, err error) {
	if err := keys.CheckClass(class); err != nil {
		return r, err
	}
	err = db.store.WhileOpen(context.Background(), func() error {
		policy, err := db.store.Settings.Of(class)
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
	return db.store.WhileOpenWritable(ctx, func(ctx context.Context) error { return db.store.UpdateRetention(ctx, class, edit) })
}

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
	return db.store.Purge(ctx, class, valid)
}

// PurgeHistory is [DB.Purge] for all of a class but the values that its keys hold now.
func (db *DB) PurgeHistory(ctx context.Context, class string) error {
	if err := keys.CheckClass(class); err != nil {
		return err
	}
	return db.store.PurgeHistory(ctx, class)
}

// Reserve makes the store keep at least size more bytes in reserve than deletes
// need, as far as there is room; see [UseReserve]. The space stays taken after Close.
func (db *DB) Reserve(size int64) error {
	return db.store.WhileOpenWritable(context.Background(), func(context.Context) error { return db.store.Dir.GrowReserve(size) })
}
