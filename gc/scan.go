package gc

import (
	"context"
	"errors"
	"hash/maphash"
	"math"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/lockfile"
)

// scan looks through folders for keys that may have garbage, and clears up what
// dead writers have left there. It goes on past a folder that fails.
type scan struct {
	*Collector
	ctx     context.Context
	report  *Report
	found   func(disk.Key)
	paced   bool          // rest for most of the time
	purge   bool          // disregard retention
	visited disk.FlushSet // for a purge

	owed    time.Duration // rest not yet taken
	orphans []orphan
}

type orphan struct {
	folder disk.Folder
	name   string
}

func (c *Collector) scanAll(ctx context.Context, r *Report, paced bool) error {
	c.scanning.Add(1)
	defer c.scanning.Add(-1)
	s := &scan{Collector: c, ctx: ctx, report: r, paced: paced, found: func(k disk.Key) { c.agenda.postpone(k, math.MinInt64) }}
	err := errors.Join(s.tree(disk.Folder{}), s.clearOrphans())
	if err != nil {
		c.agenda.Rescan()
	}
	return vfs.Ignore(err, lockfile.ErrBusy)
}

func (s *scan) tree(f disk.Folder) error {
	began := time.Now()
	below, first := s.folder(f)
	if s.owed += 4 * time.Since(began); s.paced && s.owed > 10*time.Millisecond {
		select {
		case <-time.After(s.owed):
		case <-s.ctx.Done():
		}
		s.owed = 0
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
	var policy Policy
	if s.purge {
		s.visited.AddFolder(f)
	} else if policy, err = s.settings.Of(f.Class); err != nil {
		return nil, err
	}
	// Hashes keep this small. Two that collide cost one needless look.
	seed, seen := maphash.MakeSeed(), map[uint64]struct{}{}
	var locks, temps []string
	err = s.dir.List(f, func(e disk.Entry) {
		switch e.Role {
		case disk.VersionFile:
			hash := maphash.String(seed, e.Segment)
			_, again := seen[hash]
			seen[hash] = struct{}{}
			if policy.Expire > 0 || !policy.All && (again || disk.Version{Ext: e.Ext}.Tombstone()) {
				s.found(f.Key(strings.Clone(e.Segment)))
			}
		case disk.Subfolder:
			below = append(below, f.Child(strings.Clone(e.Segment)))
		case disk.LockFile:
			locks = append(locks, strings.Clone(e.Segment))
		case disk.TempFile:
			temps = append(temps, strings.Clone(e.Name))
		case disk.Foreign:
		}
	})
	if err != nil {
		return below, err
	}
	for _, leaf := range locks {
		if _, used := seen[maphash.String(seed, leaf)]; !used {
			removed, lockErr := s.removeLock(f.Key(leaf))
			if err = errors.Join(err, vfs.Ignore(lockErr, lockfile.ErrBusy)); removed {
				s.report.Leftovers++
			}
		}
	}
	for _, name := range temps {
		dead, tempErr := s.dir.Orphaned(name)
		if err = errors.Join(err, tempErr); dead {
			s.orphans = append(s.orphans, orphan{f, name})
		}
	}
	// An empty folder with no sign of us in it may be a person's.
	if len(seen) == 0 && len(below) == 0 && (s.purge || len(locks) > 0) {
		err = errors.Join(err, s.dir.Prune(f))
	}
	return below, err
}

func (s *scan) clearOrphans() error {
	if len(s.orphans) == 0 {
		return nil
	}
	// A dead writer's record may still refer to one. After this, none does.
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
