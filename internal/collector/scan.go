package collector

import (
	"context"
	"errors"
	"hash/maphash"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/retention"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/lockfile"
)

// scan looks through folders for keys that may have garbage, and clears up what
// dead writers have left there. It goes on past a folder that fails.
type scan struct {
	*Collector
	ctx     context.Context
	report  *gc.Report
	found   func(disk.Key)
	paced   bool          // sleep for most of the time
	purge   bool          // disregard retention
	visited disk.FlushSet // for a purge

	due     time.Duration // sleep that is still due
	orphans []orphan
}

type orphan struct {
	folder disk.Folder
	name   string
}

func (c *Collector) scanAll(ctx context.Context, r *gc.Report, paced bool) error {
	c.scanning.Add(1)
	defer c.scanning.Add(-1)
	s := &scan{Collector: c, ctx: ctx, report: r, paced: paced, found: func(k disk.Key) { c.queue.postpone(k, math.MinInt64) }}
	treeErr := s.tree(disk.Folder{})
	orphansErr := s.clearOrphans()
	if treeErr != nil || orphansErr != nil {
		c.queue.Rescan()
	}
	return errors.Join(treeErr, vfs.Ignore(orphansErr, wal.ErrTryLater))
}

func (s *scan) tree(f disk.Folder) error {
	began := time.Now()
	below, first := s.folder(f)
	s.due += 4 * time.Since(began)
	if s.paced && s.due > 10*time.Millisecond {
		select {
		case <-time.After(s.due):
		case <-s.ctx.Done():
		}
		s.due = 0
	}
	for _, child := range below {
		if err := s.ctx.Err(); err != nil {
			return err
		}
		if err := s.tree(child); first == nil {
			first = err
		}
	}
	return first
}

func (s *scan) folder(f disk.Folder) (below []disk.Folder, err error) {
	var policy retention.Policy
	if s.purge {
		s.visited.AddFolder(f)
	} else if policy, err = s.settings.Of(f.Class); err != nil {
		return nil, err
	}
	var seen leafSet
	var locks, temps []string
	err = s.dir.List(f, func(e disk.Entry) {
		switch e.Role {
		case disk.VersionFile:
			seen.add(e.Segment)
			if policy.Expires() || e.TTL > 0 || !policy.All && (disk.Version{Ext: e.Ext}).Tombstone() {
				s.found(f.Key(strings.Clone(e.Segment)))
			}
		case disk.Subfolder:
			below = append(below, f.Child(strings.Clone(e.Segment)))
		case disk.LockFile:
			locks = append(locks, strings.Clone(e.Segment))
		case disk.TempFile:
			temps = append(temps, strings.Clone(e.Name))
		case disk.Foreign, disk.SettingsFile:
		}
	})
	if repeated := seen.finish(); err == nil && len(repeated) > 0 && !policy.All {
		err = s.dir.List(f, func(e disk.Entry) {
			if e.Role == disk.VersionFile && repeated.has(e.Segment) {
				s.found(f.Key(strings.Clone(e.Segment)))
			}
		})
	}
	if err != nil {
		return below, err
	}
	for _, leaf := range locks {
		if !seen.has(leaf) {
			removed, lockErr := s.removeLock(f.Key(leaf))
			err = errors.Join(err, vfs.Ignore(lockErr, lockfile.ErrBusy))
			if removed {
				s.report.Leftovers++
			}
		}
	}
	for _, name := range temps {
		dead, tempErr := s.dir.Orphaned(name)
		err = errors.Join(err, tempErr)
		if dead {
			s.orphans = append(s.orphans, orphan{f, name})
		}
	}
	// An empty folder stays unless the store has used it, since a person may have made it.
	if len(seen) == 0 && len(below) == 0 && (s.purge || len(locks) > 0) {
		err = errors.Join(err, s.dir.Prune(f))
	}
	return below, err
}

// leafSet holds the names of a folder's keys as hashes, in eight bytes each. Two
// that collide cost one needless look.
type leafSet []uint64

var leafSeed = maphash.MakeSeed()

func (s *leafSet) add(leaf string) { *s = append(*s, maphash.String(leafSeed, leaf)) }

// finish makes the set ready for has, and returns what was added more than once.
func (s leafSet) finish() (repeated leafSet) {
	slices.Sort(s)
	for i := 1; i < len(s); i++ {
		if s[i] == s[i-1] {
			repeated = append(repeated, s[i])
		}
	}
	return repeated
}

func (s leafSet) has(leaf string) bool {
	_, found := slices.BinarySearch(s, maphash.String(leafSeed, leaf))
	return found
}

func (s *scan) clearOrphans() error {
	if len(s.orphans) == 0 {
		return nil
	}
	// A dead writer's record may still refer to a temporary file, until a checkpoint retires it.
	if err := s.log.TryCheckpoint(s.ctx); err != nil {
		return err
	}
	for _, o := range s.orphans {
		if err := errors.Join(s.dir.DropSpooled(o.folder, o.name), s.dir.Prune(o.folder)); err != nil {
			return err
		}
		s.report.Leftovers++
	}
	return nil
}
