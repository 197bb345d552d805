// Package gc removes versions that newer ones have replaced.
//
// It never waits for a reader or a lock holder: a file in use stays for a later
// pass. A pass may be cut off at any point without changing what any key holds.
//
// Programs meet [Retention] and [Report] through package persist, which runs the
// rest.
package gc

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/lockfile"
)

const (
	passEvery = time.Second
	// A full pass follows each checkpoint, and comes this often without one.
	fullPassEvery = 5 * time.Second
	// Changes by hand in folders that nobody uses are found only by a scan.
	scanEvery = 6 * time.Hour
	// sweepSize is how many keys share their flushes.
	sweepSize = 1 << 15
)

// Report is what a pass did.
type Report struct {
	Versions  int   // versions and tombstones removed
	Bytes     int64 // their size
	Aside     int   // of those, files that a person may have edited, and that went to .fsjournal/aside
	Leftovers int   // temporary files of dead writers, and unused lock files, removed
	Skipped   int   // keys with garbage that must wait: it is in use, or its successor is unsettled
}

// Collector is one process's GC. Those of several processes may run at once.
type Collector struct {
	dir      *disk.Dir
	log      *wal.Log
	catalog  *catalog.Catalog
	settings *Settings
	clock    func() time.Time
	agenda   *agenda

	passing  sync.Mutex   // held while keys are off the agenda
	scanning atomic.Int32 // scans of the whole store under way

	mu          sync.Mutex
	scannedWith map[string]Policy
}

// New returns a collector that learns of garbage from the catalog.
func New(d *disk.Dir, log *wal.Log, c *catalog.Catalog, s *Settings, clock func() time.Time) *Collector {
	a := newAgenda(s)
	c.ReportTo(a)
	return &Collector{dir: d, log: log, catalog: c, settings: s, clock: clock, agenda: a, scannedWith: s.loaded.Load().classes}
}

// Run collects in the background until ctx ends.
func (c *Collector) Run(ctx context.Context, logger *slog.Logger) {
	c.agenda.setRunning()
	ticker := time.NewTicker(passEvery)
	defer ticker.Stop()
	var scanning sync.WaitGroup
	defer scanning.Wait()
	scanSlot := make(chan struct{}, 1)
	var retired uint32
	lastFull, lastScan := time.Time{}, time.Now()
	var reporting sync.Mutex
	var lastFailure string // a lasting fault is logged once
	report := func(what string, r Report, err error) {
		reporting.Lock()
		defer reporting.Unlock()
		if err != nil && ctx.Err() == nil && err.Error() != lastFailure {
			lastFailure = err.Error()
			logger.Error(what+" failed", "store", c.dir.Root, "error", err)
		}
		if r.Aside > 0 {
			logger.Warn("gc moved files aside that a person may have edited", "folder", c.dir.Meta(disk.AsideFolder), "files", r.Aside)
		} else if r != (Report{}) {
			logger.Debug(what, "store", c.dir.Root, "versions", r.Versions, "bytes", r.Bytes, "leftovers", r.Leftovers, "skipped", r.Skipped)
		}
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		full := c.dir.Page().Retired.Load() != retired || time.Since(lastFull) >= fullPassEvery
		if full {
			retired, lastFull = c.dir.Page().Retired.Load(), time.Now()
			report("gc", Report{}, c.review())
			if time.Since(lastScan) > scanEvery {
				c.agenda.Rescan()
			}
			if len(scanSlot) == 0 && c.agenda.takeScan() {
				scanSlot <- struct{}{}
				lastScan = time.Now()
				scanning.Go(func() {
					var r Report
					err := c.scanAll(ctx, &r, true)
					report("gc scan", r, err)
					<-scanSlot
				})
			}
		}
		r, err := c.Sweep(ctx, full)
		report("gc", r, err)
	}
}

// review owes a scan if the settings have changed or a writer has left files behind.
func (c *Collector) review() error {
	loaded, err := c.settings.reload() // it may have been edited by hand
	if err != nil {
		return err
	}
	died, err := c.dir.RemoveDeadWriters()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dir.HasAbandoned() || died || !maps.Equal(loaded.classes, c.scannedWith) {
		c.scannedWith = loaded.classes
		c.agenda.Rescan()
	}
	return err
}

// Pass removes all that can go now, from one class or, for "", from all.
func (c *Collector) Pass(ctx context.Context, class string) (r Report, err error) {
	if err := c.review(); err != nil {
		return r, err
	}
	sweep := func(how manner) error { return c.sweepAgenda(ctx, &r, how) }
	if class != "" {
		found := map[disk.Key]struct{}{}
		s := &scan{Collector: c, ctx: ctx, report: &r, found: func(k disk.Key) { found[k] = struct{}{} }}
		err = errors.Join(s.tree(disk.Folder{Class: class}), vfs.Ignore(s.clearOrphans(), lockfile.ErrBusy))
		sweep = func(how manner) error { return c.sweepAll(ctx, found, &r, how) }
	} else if c.agenda.takeScan() || c.scanning.Load() > 0 {
		err = c.scanAll(ctx, &r, false)
	}
	// Each goes on past the failure of the one before: on a full disk the
	// checkpoint may fail until the sweep has made room.
	err = errors.Join(err, sweep(youngOnly), vfs.Ignore(c.log.TryCheckpoint(ctx), lockfile.ErrBusy), sweep(thorough))
	return r, err
}

// Sweep removes the garbage that is known of, without looking for more. Unless
// full, it takes only versions that are still in the log. Those always go before
// anything is flushed: they mostly have not reached the disk, which makes them
// far cheaper to remove.
func (c *Collector) Sweep(ctx context.Context, full bool) (r Report, err error) {
	err = c.sweepAgenda(ctx, &r, youngOnly)
	if full {
		err = errors.Join(err, c.sweepAgenda(ctx, &r, thorough))
	}
	return r, err
}

func (c *Collector) sweepAgenda(ctx context.Context, r *Report, how manner) error {
	// Under the lock, so that a pass cannot end while another has its keys in hand.
	c.passing.Lock()
	defer c.passing.Unlock()
	if err := c.catalog.Follow(); err != nil {
		return err
	}
	return c.sweepAll(ctx, c.agenda.take(how == thorough, c.clock().UnixNano()), r, how)
}

func (c *Collector) sweepAll(ctx context.Context, keys map[disk.Key]struct{}, r *Report, how manner) (first error) {
	c.agenda.cancelGone()
	for chunk := range slices.Chunk(slices.SortedFunc(maps.Keys(keys), compareKeys), sweepSize) {
		if how != purging { // which disregards retention
			c.agenda.cancel(chunk)
		}
		s := &sweep{Collector: c, ctx: ctx, manner: how, report: r, now: c.clock().UnixNano()}
		if err := s.run(chunk); first == nil {
			first = err
		}
		c.agenda.cancelGone()
	}
	return first
}

// Hold keeps GC in every process from removing anything that is current now or
// later, until it is released.
func Hold(ctx context.Context, d *disk.Dir) (release func() error, err error) {
	var lock *lockfile.Lock
	err = lockfile.Poll(ctx, func() (err error) {
		lock, err = lockfile.TryExisting(d.Meta(holdFile), lockfile.Shared)
		return err
	})
	if err != nil { // without the file, no writer has been here
		return func() error { return nil }, vfs.Ignore(err, fs.ErrNotExist)
	}
	return lock.Release, nil
}

const holdFile = "gc.lock"

// held fails with [lockfile.ErrBusy] while a [Hold] is in force.
func (c *Collector) held() (err error) {
	for range 4 { // another process's GC may be asking just now
		var lock *lockfile.Lock
		lock, err = lockfile.TryExisting(c.dir.Meta(holdFile), lockfile.Exclusive)
		if err == nil {
			return lock.Release()
		}
		if !errors.Is(err, lockfile.ErrBusy) {
			return vfs.Ignore(err, fs.ErrNotExist)
		}
		vfs.Pause(250 * time.Microsecond)
	}
	return err
}
