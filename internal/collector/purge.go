package collector

import (
	"context"
	"maps"
	"slices"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/retry"
)

// Purge removes every file of some keys of one class, whatever their retention,
// and erases them from the log. It calls deleteKeys to write their tombstones, with the
// names that they had before a rename, and waits for their readers. It fails with
// [ErrCopies] if other files may hold copies.
func (c *Collector) Purge(ctx context.Context, class string, keys []disk.Key, deleteKeys func(oldNames []disk.Key) error) error {
	of := scope{class, map[disk.Key]struct{}{}, map[disk.Key]int64{}}
	for _, k := range keys {
		of.keys[k] = struct{}{}
	}
	return c.purge(ctx, of, func() error { return deleteKeys(slices.Collect(maps.Keys(of.oldNames))) })
}

// PurgeHistory is [Collector.Purge] for all of a class but its live keys' newest versions.
func (c *Collector) PurgeHistory(ctx context.Context, class string) error {
	return c.purge(ctx, scope{class: class}, func() error { return c.settings.ForgetHistory(ctx, class, c.log.LastTime) })
}

func (c *Collector) purge(ctx context.Context, of scope, begin func() error) error {
	// The search compares files. On a full disk, the purge itself may make room for them.
	if err := c.log.MakeFiles(ctx); err != nil && !c.log.LacksRoom(err) {
		return err
	}
	copies, err := c.findCopies(ctx, of)
	if err != nil {
		return err
	}
	// Without the originals, a second purge would miss these copies and succeed.
	if len(copies.matched) > 0 {
		return copiesError(append(copies.matched, copies.named...), "no file has been removed yet")
	}
	if err := begin(); err != nil {
		return err
	}
	if err := c.removeOwnFiles(ctx, of); err != nil {
		return err
	}
	return copiesError(copies.named, "the store's own files were purged")
}

// keysIn scans the folders of a scope, and returns its keys that may have garbage.
func (s *scan) keysIn(of scope) (map[disk.Key]struct{}, error) {
	if of.wholeClass() {
		found := map[disk.Key]struct{}{}
		s.found = func(k disk.Key) { found[k] = struct{}{} }
		return found, s.tree(disk.Folder{Class: of.class})
	}
	for f := range of.folders() {
		if _, err := s.folder(f); err != nil {
			return nil, err
		}
	}
	return of.allKeys(), nil
}

func (c *Collector) removeOwnFiles(ctx context.Context, of scope) error {
	// Otherwise recovery could bring the files back from the log.
	err := c.log.Checkpoint(ctx)
	if c.log.LacksRoom(err) { // the purge itself may make room for the deferred files
		if _, err := c.sweepScope(ctx, of); err != nil {
			return err
		}
		err = c.log.Checkpoint(ctx)
	}
	if err != nil {
		return err
	}
	s, err := c.sweepScope(ctx, of)
	if err != nil {
		return err
	}
	if err := retry.While(ctx, mustWait, s.clearOrphans); err != nil {
		return err
	}
	if err := c.dir.PurgeAside(of.class, of.covers); err != nil {
		return err
	}
	if err := c.dir.PurgeListings(); err != nil {
		return err
	}
	// Otherwise a power cut could bring back what was removed last.
	if err := retry.While(ctx, mustWait, func() error { return c.log.FlushFiles(ctx, &s.visited) }); err != nil {
		return err
	}
	return c.scrub(ctx, of)
}

// sweepScope removes the versions of a scope, and returns the scan that found them.
func (c *Collector) sweepScope(ctx context.Context, of scope) (*scan, error) {
	s := &scan{Collector: c, ctx: ctx, report: new(gc.Report), purge: true, found: func(disk.Key) {}}
	keys, err := s.keysIn(of)
	if err != nil {
		return nil, err
	}
	for k := range keys {
		c.catalog.MarkStale(k.Folder()) // a copy made by hand just now must go too
	}
	return s, c.sweepAll(ctx, keys, s.report, purging, of.oldNames)
}
