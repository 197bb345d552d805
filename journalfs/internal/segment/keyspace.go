package segment

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// Keyspace is one class of the store: the journal's, or its state's.
type Keyspace struct {
	DB    *persist.DB
	Class string
	Wrote atomic.Bool // the class may have superseded files for Close to collect
	files filePool
	dir   *disk.Dir
}

// NewKeyspace returns a class of db.
func NewKeyspace(db *persist.DB, class string) *Keyspace {
	return &Keyspace{DB: db, Class: class, files: filePool{db: db, class: class}, dir: disk.At(filepath.Dir(ClassFolder(db, class)))}
}

// Close closes the open files, and collects the class if it was written.
func (k *Keyspace) Close() error {
	k.files.close()
	if !k.Wrote.Load() {
		return nil
	}
	_, err := k.DB.Collect(context.Background(), k.Class)
	return vfs.Ignore(err, persist.ErrClosed)
}

// pathOf puts off [persist.DB.Path] until an error needs it, since that makes a deferred file.
func (k *Keyspace) pathOf(v persist.Version) func() string {
	return func() string { return k.DB.Path(v) }
}

// Fetch returns a key, which may be absent.
func (k *Keyspace) Fetch(ctx context.Context, key string) (persist.Object, error) {
	found, err := k.DB.Fetch(ctx, k.Class, key)
	if err != nil {
		return persist.Object{}, err
	}
	return found[0], nil
}

// Keys returns the keys that match q.
func (k *Keyspace) Keys(ctx context.Context, q persist.Query) ([]string, error) {
	var keys []string
	q.Class = k.Class
	for version, err := range k.DB.Search(ctx, q) {
		if err != nil {
			return nil, err
		}
		keys = append(keys, version.Key)
	}
	return keys, nil
}

// MakePermanent forbids expiry in the class, and keeps the rest of its retention.
func (k *Keyspace) MakePermanent(ctx context.Context) error {
	retention, err := k.DB.Retention(k.Class)
	if err != nil || retention.Permanent {
		return err
	}
	retention.Permanent, retention.Expire = true, 0
	return k.DB.SetRetention(ctx, k.Class, retention)
}

// Commit writes a batch, through the lock if there is one.
func (k *Keyspace) Commit(ctx context.Context, lock *persist.Lock, b *persist.Batch) error {
	_, err := k.CommitVersions(ctx, lock, b)
	return err
}

// CommitVersions is Commit, but returns the new versions.
func (k *Keyspace) CommitVersions(ctx context.Context, lock *persist.Lock, b *persist.Batch) ([]persist.Version, error) {
	k.Wrote.Store(true)
	if lock != nil {
		return lock.Commit(ctx, b)
	}
	return k.DB.Commit(ctx, b)
}

// Unlock releases a lock. It only logs a failure, because what was committed under the lock still stands.
func (k *Keyspace) Unlock(lock *persist.Lock) {
	if err := lock.Unlock(); err != nil && !errors.Is(err, persist.ErrClosed) {
		k.DB.Logger().Warn("journal: cannot release a lock", "error", err)
	}
}

// LockWithin locks a key. If that takes longer than wait, it returns no lock and no error.
func (k *Keyspace) LockWithin(ctx context.Context, key string, wait time.Duration) (*persist.Lock, error) {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	lock, err := k.DB.Lock(waiting, k.Class, key)
	if errors.Is(err, context.DeadlineExceeded) {
		err = ctx.Err()
	}
	return lock, err
}

// Purge removes all superseded files, whatever the class's retention.
func (k *Keyspace) Purge(ctx context.Context) error {
	k.files.closeAll()
	return k.DB.PurgeHistory(ctx, k.Class)
}

func (k *Keyspace) missing(key string, position int64) error {
	return Damaged(k.Class+"/"+key, "the file is missing, and with it the entries from position %d; restore it from a backup", position)
}

// checkDiverged reports damage if the versions of a pack or a recent file come from two copies of the journal.
func (k *Keyspace) checkDiverged(ctx context.Context, key string) error {
	var newer disk.Version
	for version, err := range k.DB.History(ctx, k.Class, key) {
		if err != nil {
			return err
		}
		older := disk.Version{Key: disk.Key{Class: k.Class, Name: key}, Time: version.Time.UnixNano(), Ext: version.Ext}
		if diverged, err := k.dir.Diverged(older, newer); err != nil {
			return err
		} else if diverged && !k.continues(ctx, older, newer) {
			return Damaged(k.dir.Path(older), "%s; %s", disk.DivergedProblem, disk.DivergedAdvice)
		}
		newer = older
	}
	return nil
}

// continues reports whether the store reads one version as the start of another. After a power cut it
// reads from its log, and the bare files may be torn.
func (k *Keyspace) continues(ctx context.Context, older, newer disk.Version) bool {
	start, startErr := k.DB.GetAt(ctx, k.Class, older.Name, time.Unix(0, older.Time))
	whole, wholeErr := k.DB.GetAt(ctx, k.Class, newer.Name, time.Unix(0, newer.Time))
	return startErr == nil && wholeErr == nil && older.Time != newer.Time && bytes.HasPrefix(whole.Data, start.Data)
}

// StoreJSON adds a manifest or checkpoint to a batch.
func (k *Keyspace) StoreJSON(b *persist.Batch, key string, record any, opts ...persist.WriteOption) error {
	data, err := json.Marshal(record)
	if err == nil {
		b.Store(k.Class, key, json.RawMessage(append(data, '\n')), opts...)
	}
	return err
}
