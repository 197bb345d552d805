package gc

import (
	"context"
	"errors"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/lockfile"
)

// Purge removes every file of some deleted keys, whatever their retention, and
// erases them from the log. It waits for their readers.
func (c *Collector) Purge(ctx context.Context, keys []disk.Key) error {
	wanted, folders := map[disk.Key]struct{}{}, map[disk.Folder]bool{}
	for _, k := range keys {
		wanted[k], folders[k.Folder()] = struct{}{}, true
	}
	return c.purge(ctx, func(s *scan) (map[disk.Key]struct{}, error) {
		for f := range folders {
			if _, err := s.folder(f); err != nil {
				return nil, err
			}
		}
		return wanted, nil
	}, func(k disk.Key) bool { _, ok := wanted[k]; return ok })
}

// PurgeHistory is [Collector.Purge] for all of a class but its live keys' newest versions.
func (c *Collector) PurgeHistory(ctx context.Context, class string) error {
	err := c.settings.change(ctx, class, func(p Policy) (Policy, error) {
		if p.All || p.For > 0 || p.Versions > 1 {
			p.since = max(p.since, c.dir.Page().LastTime.Load())
		}
		return p, nil
	})
	if err != nil {
		return err
	}
	return c.purge(ctx, func(s *scan) (map[disk.Key]struct{}, error) {
		found := map[disk.Key]struct{}{}
		s.found = func(k disk.Key) { found[k] = struct{}{} }
		return found, s.tree(disk.Folder{Class: class})
	}, func(k disk.Key) bool { return k.Class == class })
}

func (c *Collector) purge(ctx context.Context, find func(*scan) (map[disk.Key]struct{}, error), covers func(disk.Key) bool) error {
	// Or recovery could bring the files back from the log.
	if err := c.log.Checkpoint(ctx); err != nil {
		return err
	}
	s := &scan{Collector: c, ctx: ctx, report: new(Report), purge: true, found: func(disk.Key) {}}
	keys, err := find(s)
	if err != nil {
		return err
	}
	if err := lockfile.Poll(ctx, s.clearOrphans); err != nil {
		return err
	}
	for k := range keys {
		c.catalog.Distrust(k.Folder()) // a copy made by hand just now must go too
	}
	if err := errors.Join(c.sweepAll(ctx, keys, s.report, purging), c.dir.PurgeAside(covers)); err != nil {
		return err
	}
	// Or a power cut could bring back what was removed last.
	if err := lockfile.Poll(ctx, func() error { return c.log.FlushFiles(ctx, &s.visited) }); err != nil {
		return err
	}
	return c.log.Scrub(ctx)
}
