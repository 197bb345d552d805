package collector

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
)

const (
	passEvery = time.Second
	// A full pass follows each checkpoint, and comes this often without one.
	fullPassEvery = 5 * time.Second
	// Changes by hand in folders that nobody uses are found only by a scan.
	scanEvery = 6 * time.Hour
)

// Run collects in the background until ctx ends.
func (c *Collector) Run(ctx context.Context, logger *slog.Logger) {
	c.queue.setRunning()
	ticker := time.NewTicker(passEvery)
	defer ticker.Stop()
	var scanning sync.WaitGroup
	defer scanning.Wait()
	scanSlot := make(chan struct{}, 1)
	var retired uint32
	lastFull, lastScan := time.Time{}, time.Now()
	var reporting sync.Mutex
	var lastFailure string // a lasting fault is logged once
	report := func(what string, r gc.Report, err error) {
		reporting.Lock()
		defer reporting.Unlock()
		if err != nil && ctx.Err() == nil {
			c.dir.NoteFailure(disk.TaskGC, c.now(), err)
		}
		if err != nil && ctx.Err() == nil && err.Error() != lastFailure {
			lastFailure = err.Error()
			logger.Error(what+" failed", "store", c.dir.Root, "error", err)
		}
		if r.Aside > 0 {
			logger.Warn("gc moved files aside that a person may have edited", "folder", c.dir.Meta(disk.AsideFolder), "files", r.Aside)
		} else if r != (gc.Report{}) {
			logger.Debug(what, "store", c.dir.Root, "versions", r.Versions, "bytes", r.Bytes, "leftovers", r.Leftovers, "skipped", r.Skipped)
		}
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		full := c.log.Retired() != retired || time.Since(lastFull) >= fullPassEvery
		if full {
			retired, lastFull = c.log.Retired(), time.Now()
			report("gc", gc.Report{}, c.checkForScan())
			if time.Since(lastScan) > scanEvery {
				c.queue.Rescan()
			}
			if len(scanSlot) == 0 && c.queue.takeScan() {
				scanSlot <- struct{}{}
				lastScan = time.Now()
				scanning.Go(func() {
					var r gc.Report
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

// checkForScan schedules a scan if the settings have changed or a writer has left files behind.
func (c *Collector) checkForScan() error {
	// The scan and the sweeps report a class whose settings cannot be read.
	policies, _ := c.settings.All()
	died, err := c.dir.RemoveDeadWriters()
	c.mu.Lock()
	defer c.mu.Unlock()
	changed := false
	for class, p := range policies {
		// A class that is new to this process needs no scan unless its keys expire.
		before, known := c.scannedWith[class]
		changed = changed || known && !p.Same(before) || !known && p.Expires()
	}
	c.scannedWith = policies
	if c.dir.HasAbandoned() || died || changed {
		c.queue.Rescan()
	}
	return err
}

// Pass removes all that can go now, from one class or, for "", from all.
func (c *Collector) Pass(ctx context.Context, class string) (r gc.Report, err error) {
	if err := c.checkForScan(); err != nil {
		return r, err
	}
	_ = c.log.TryMakeFiles(ctx) // the checkpoint below tries again
	sweep := func(mode sweepMode) error { return c.sweepQueued(ctx, &r, mode) }
	if class != "" {
		found := map[disk.Key]struct{}{}
		s := &scan{Collector: c, ctx: ctx, report: &r, found: func(k disk.Key) { found[k] = struct{}{} }}
		err = errors.Join(s.tree(disk.Folder{Class: class}), vfs.Ignore(s.clearOrphans(), wal.ErrTryLater))
		sweep = func(mode sweepMode) error { return c.sweepAll(ctx, found, &r, mode, nil) }
	} else if c.queue.takeScan() || c.scanning.Load() > 0 {
		err = c.scanAll(ctx, &r, false)
	}
	// Each goes on past the failure of the one before: on a full disk the
	// checkpoint may fail until the sweep has made room.
	checkpoint := func() error { return vfs.Ignore(c.log.TryCheckpoint(ctx), wal.ErrTryLater) }
	err = errors.Join(err, sweep(loggedOnly))
	checkpointErr := checkpoint()
	err = errors.Join(err, sweep(allGarbage))
	if c.log.LacksRoom(checkpointErr) { // the deferred files may fit now
		checkpointErr = checkpoint()
		err = errors.Join(err, sweep(allGarbage))
	}
	if c.log.LacksRoom(checkpointErr) { // the pass has done all that it can, and the log keeps them
		return r, err
	}
	return r, errors.Join(err, checkpointErr)
}

// Sweep removes the garbage that is known of, without looking for more. Unless
// full, it takes only versions that are still in the log. Those always go before
// anything is flushed: they mostly have not reached the disk, which makes them
// far cheaper to remove.
func (c *Collector) Sweep(ctx context.Context, full bool) (r gc.Report, err error) {
	err = c.sweepQueued(ctx, &r, loggedOnly)
	if full {
		err = errors.Join(err, c.sweepQueued(ctx, &r, allGarbage))
	}
	return r, err
}

func (c *Collector) sweepQueued(ctx context.Context, r *gc.Report, mode sweepMode) error {
	// Under the lock, so that no pass returns while another is still sweeping keys that it took from the queue.
	c.passing.Lock()
	defer c.passing.Unlock()
	if err := cmp.Or(c.catalog.Follow(), c.catalog.FollowRounds()); err != nil {
		return err
	}
	return c.sweepAll(ctx, c.queue.take(mode == allGarbage, c.now()), r, mode, nil)
}
