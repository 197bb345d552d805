package collector

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/petermattis/goid"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/lockfile"
)

// Each view holds a shared lock on one of two files. Once GC has seen each file free, all views
// that were open before have ended, and what was garbage then can go. New views take the files by
// turns, so each falls free however many views overlap.
var viewFiles = [2]string{"view.0.lock", "view.1.lock"}

const viewTurn = 2 * passEvery

// HoldView keeps GC and purges in every process from removing anything that is current now or
// later, until it is released. Unlike [Hold], it lets older garbage go. If no writer has ever opened
// the store there is nothing to lock, and the error is [fs.ErrNotExist].
func HoldView(ctx context.Context, d *disk.Dir) (release func() error, err error) {
	turn := uint64(time.Now().UnixNano() / int64(viewTurn))
	release, err = holdShared(ctx, d, viewFiles[turn%2])
	if errors.Is(err, fs.ErrNotExist) { // no writer of this format has been here
		release, err = holdShared(ctx, d, holdFile)
	}
	if err != nil {
		return nil, err
	}
	caller, unlock := viewer{d.Root, goid.Get()}, release
	if _, nested := viewers.LoadOrStore(caller, struct{}{}); nested {
		return unlock, nil
	}
	return func() error {
		viewers.Delete(caller)
		return unlock()
	}, nil
}

// viewer is a goroutine that has a view of a store open.
type viewer struct {
	root      string
	goroutine int64
}

// viewers is the set of this process's viewers.
var viewers sync.Map

var errInView = errors.New("the purge was called inside one")

// viewGrace knows which garbage has outlived the views that could need it.
type viewGrace struct {
	mu       sync.Mutex
	probes   uint64    // counts the looks at the files
	lastFree [2]uint64 // the last probe that found each file free
	waiting  map[disk.Key]waitingGarbage
}

// waitingGarbage is the last version of a key that was garbage before a probe.
type waitingGarbage struct {
	last  disk.Version
	probe uint64
}

// probeViews returns its own number, and the last probe before which no view that is open began.
func (c *Collector) probeViews() (probe, ended uint64, err error) {
	g := &c.views
	g.probes++
	for i, name := range viewFiles {
		if err := c.held(name); err == nil {
			g.lastFree[i] = g.probes
		} else if !errors.Is(err, lockfile.ErrBusy) {
			return 0, 0, err
		}
	}
	return g.probes, min(g.lastFree[0], g.lastFree[1]), nil
}

// spareViews cuts plans down to what no open view can need, and postpones the rest. A purge waits instead.
func (s *sweep) spareViews(plans []plan) ([]plan, error) {
	if s.mode == purging {
		return plans, s.awaitViews()
	}
	g := &s.views
	g.mu.Lock()
	defer g.mu.Unlock()
	probe, ended, err := s.probeViews()
	if err != nil || ended == probe {
		g.waiting = nil
		return plans, err
	}
	var allowed []plan
	if g.waiting == nil {
		g.waiting = map[disk.Key]waitingGarbage{}
	}
	for _, p := range plans {
		k, versions := p.successor.Key, p.removes()
		if len(versions) == 0 {
			allowed = append(allowed, p)
			continue
		}
		w := g.waiting[k]
		i := slices.Index(versions, w.last)
		if i >= 0 && w.probe > ended {
			s.skip(k, s.now)
			continue
		}
		delete(g.waiting, k)
		if i == len(versions)-1 {
			allowed = append(allowed, p)
			continue
		}
		g.waiting[k] = waitingGarbage{versions[len(versions)-1], probe}
		s.skip(k, s.now)
		if i >= 0 {
			allowed = append(allowed, p.upTo(i))
		}
	}
	// Keys that no later sweep has asked about were collected by another process.
	const forgetAfter = 1 << 10
	if probe%forgetAfter == 0 {
		maps.DeleteFunc(g.waiting, func(_ disk.Key, w waitingGarbage) bool { return w.probe+forgetAfter < ended })
	}
	return allowed, nil
}

// awaitViews returns once the views that are open have ended.
func (s *sweep) awaitViews() error {
	var first uint64
	err := s.try(func() error {
		if _, inside := viewers.Load(viewer{s.dir.Root, goid.Get()}); inside {
			return errInView
		}
		s.views.mu.Lock()
		defer s.views.mu.Unlock()
		probe, ended, err := s.probeViews()
		if first == 0 {
			first = probe
		}
		if err == nil && ended < first {
			return lockfile.ErrBusy
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("the keys are deleted, but their files stay until the open views have ended: %w", err)
	}
	return nil
}

// removes returns all the versions that a plan removes, oldest first.
func (p plan) removes() []disk.Version {
	if p.dropKey {
		return append(slices.Clone(p.garbage), p.successor)
	}
	return p.garbage
}

// upTo returns the plan for only the garbage up to an index.
func (p plan) upTo(last int) plan {
	p.spared, p.garbage = p.garbage[last+1:], p.garbage[:last+1]
	p.dropKey, p.expired = false, disk.Version{}
	return p
}
