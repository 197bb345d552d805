package persist

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/fsjournal/fsjournal/internal/backup"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/internal/transfer"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// RestoreOptions configures [DB.RestoreKeys].
type RestoreOptions struct {
	// Delete also deletes the class's keys that the backup lacks. It has no effect with a key.
	Delete   bool
	Progress Progress
}

// Restored counts the keys of a [DB.RestoreKeys]. Kept are those that the backup lacks, and that stay.
type Restored struct{ Written, Deleted, Unchanged, Kept int }

// RestoreKeys gives one key the value that it has in a backup. With an empty key, it does
// so for every key of the class in the backup. All of that is one transaction of ordinary
// writes, so other processes may have the store open.
//
// A key keeps the deadline of its TTL. A class keeps its retention, and gets the backup's
// only if it has no folder. History and foreign files are not restored. If the backup
// lacks the key or the class, the error is [ErrNotFound], and nothing changes.
//
// It refuses sync's classes, and one that is permanent here or in the backup, as those of
// journals and queues are. Their keys are right only together with the rest of the store.
func (db *DB) RestoreKeys(ctx context.Context, from BackupSource, class, key string, opts *RestoreOptions) (done Restored, err error) {
	opts = cmp.Or(opts, new(RestoreOptions))
	k := disk.Key{Class: class}
	if key == "" {
		err = keys.CheckClass(class)
	} else {
		k, err = validKey(class, key)
	}
	if err != nil {
		return done, err
	}
	if err := db.requireOrdinary(class); err != nil {
		return done, err
	}
	err = backup.Extract(ctx, db.store, backup.Source(from), k, opts.Progress, func(dir string) error {
		source, err := Open(dir, &Options{ReadOnly: true, CacheSize: -1, Clock: db.Now, Logger: db.Logger()})
		if err != nil {
			return err
		}
		defer source.Close() //nolint:errcheck // it is only read
		done, err = db.restoreKeys(ctx, source, k, opts.Delete)
		return err
	})
	return done, err
}

// requireOrdinary refuses a class whose keys must not be restored on their own.
func (db *DB) requireOrdinary(class string) error {
	const advice = "and can be restored only with the whole store"
	if class == syncnames.StateClass || class == syncnames.ConflictClass {
		return fmt.Errorf("class %q belongs to sync, %s", class, advice)
	}
	r, err := db.Retention(class)
	if err == nil && r.Permanent {
		return fmt.Errorf("class %q is permanent, as a journal's or a queue's is, %s", class, advice)
	}
	return err
}

func (db *DB) restoreKeys(ctx context.Context, source *DB, k disk.Key, deleteOthers bool) (done Restored, err error) {
	if err := source.requireOrdinary(k.Class); err != nil {
		return done, err
	}
	q := Query{Class: k.Class, Prefix: k.Name}
	var wanted []Version
	for v, err := range source.Search(ctx, q) {
		if err != nil {
			return done, err
		}
		wanted = append(wanted, v)
	}
	if k.Name != "" && len(wanted) == 0 {
		return done, fmt.Errorf("%w in the backup", &NotFoundError{Class: k.Class, Key: k.Name})
	}
	if err := db.restoreRetention(ctx, source, k.Class); err != nil {
		return done, err
	}
	if k.Name != "" {
		q.Limit = 1 // the key comes before all others that begin with it
	}
	err = db.Transact(ctx, func(tx *Tx) (err error) {
		done, err = tx.restore(ctx, source, q, wanted, deleteOthers)
		return err
	})
	if err != nil {
		return Restored{}, err
	}
	return done, nil
}

func (db *DB) restoreRetention(ctx context.Context, source *DB, class string) error {
	if classes, err := source.Classes(ctx); err != nil {
		return err
	} else if !slices.Contains(classes, class) {
		return fmt.Errorf("class %q: %w in the backup", class, ErrNotFound)
	}
	if classes, err := db.Classes(ctx); err != nil || slices.Contains(classes, class) {
		return err
	}
	r, err := source.Retention(class)
	if err != nil {
		return err
	}
	return db.SetRetention(ctx, class, r)
}

// restore writes some versions of another store over the keys that a query finds.
func (tx *Tx) restore(ctx context.Context, source *DB, q Query, wanted []Version, deleteOthers bool) (done Restored, err error) {
	policy, err := source.store.Settings.Of(q.Class)
	if err != nil {
		return done, err
	}
	present := map[string]Version{}
	for v, err := range tx.Search(ctx, q) {
		if err != nil {
			return done, err
		}
		if q.Prefix == "" || v.Key == q.Prefix {
			present[v.Key] = v
		}
	}
	var b Batch
	now := tx.db.store.Now()
	for _, v := range wanted {
		old, exists := present[v.Key]
		delete(present, v.Key)
		same := exists && old.Ext == v.Ext && old.TTL == v.TTL && (v.TTL == 0 || old.Time.Equal(v.Time))
		if same {
			if same, err = sameContent(ctx, tx.db, source, v); err != nil {
				return done, err
			}
		}
		if same {
			done.Unchanged++
			continue
		}
		opts := []WriteOption{Ext(v.Ext)}
		if v.TTL > 0 {
			opts = append(opts, TTL(policy.RemainingTTL(v.file(), now, now)))
		}
		b.Store(v.Class, v.Key, &versionReader{db: source, version: v.file()}, opts...)
		done.Written++
	}
	if deleteOthers {
		for key := range present {
			b.Delete(q.Class, key)
			done.Deleted++
		}
	}
	done.Kept = len(present) - done.Deleted
	return done, tx.Apply(ctx, &b)
}

// sameContent reports whether a key has the same bytes in a store and in its backup. One that is
// damaged or has just gone has not.
func sameContent(ctx context.Context, db, source *DB, v Version) (bool, error) {
	mine, err := db.Open(ctx, v.Class, v.Key)
	if err != nil {
		return false, vfs.Ignore(err, ErrNotFound)
	}
	defer mine.Close() //nolint:errcheck // it is only read
	theirs, err := source.Open(ctx, v.Class, v.Key)
	if err != nil {
		return false, vfs.Ignore(err, ErrNotFound)
	}
	defer theirs.Close() //nolint:errcheck // it is only read
	same, err := transfer.Equal(mine.section, theirs.section)
	return same, vfs.Ignore(err, ErrDamaged)
}

// versionReader has its file open only during a read, so that a batch may hold any number of them.
type versionReader struct {
	db      *DB
	version disk.Version
	offset  int64
}

func (r *versionReader) Read(p []byte) (int, error) {
	file, err := r.db.store.Dir.FS.Open(r.db.store.Dir.Path(r.version))
	if err != nil {
		return 0, err
	}
	defer file.Close() //nolint:errcheck // it is only read
	n, err := file.ReadAt(p, r.offset)
	r.offset += int64(n)
	return n, err
}
