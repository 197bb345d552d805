// Package collector is the store's garbage collection.
//
// A scan finds the keys that may have garbage, and the catalog reports more as they
// change. A sweep removes their files, in an order that no power cut can turn into lost
// data or a deleted key's return. Neither waits for a reader or a lock holder, except
// in a purge. The collectors of several processes may run at once.
package collector

import (
	"context"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/lockfile"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/retention"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// Collector is one process's GC. Those of several processes may run at once.
type Collector struct {
	dir      *disk.Dir
	log      *wal.Log
	catalog  *catalog.Catalog
	settings *retention.Settings
	now      func() int64
	queue    *workQueue
	expire   Expire
	views    viewGrace

	passing  sync.Mutex   // held while keys are out of the queue
	scanning atomic.Int32 // scans of the whole store under way

	mu          sync.Mutex
	scannedWith map[string]retention.Policy
	reported    map[disk.Version]bool // expired versions that have been committed as such, and not yet removed
}

// Expire commits that some keys have expired at these versions, unless they have been
// written since. With tombstone, it also deletes them.
type Expire func(ctx context.Context, versions []disk.Version, tombstone bool) error

// New returns a collector that learns of garbage from the catalog, and that keeps the log from making deferred files of garbage.
func New(d *disk.Dir, log *wal.Log, c *catalog.Catalog, s *retention.Settings, now func() int64, expire Expire) *Collector {
	a := newWorkQueue(s)
	c.ReportTo(a)
	collector := &Collector{dir: d, log: log, catalog: c, settings: s, now: now, queue: a, expire: expire, reported: map[disk.Version]bool{}}
	log.FilterWith(collector.filterRound)
	return collector
}

// removeLock leaves a file that is not empty, such as a person's "Cargo.lock".
func (c *Collector) removeLock(k disk.Key) (removed bool, err error) {
	path := c.dir.LockPath(k)
	// Most keys have none. The store's own Lstat would go on to check that the class can be reached.
	if info, err := vfs.At(path).Lstat(path); err != nil || info.Size > 0 {
		return false, vfs.Ignore(err, fs.ErrNotExist)
	}
	lock, err := lockfile.TryExisting(path, lockfile.Exclusive)
	if err != nil {
		return false, vfs.Ignore(err, fs.ErrNotExist)
	}
	return true, lock.Remove()
}
