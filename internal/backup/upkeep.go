package backup

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

const (
	// Increments are merged into a new base once they are larger than the last base, and than this.
	leastToMerge = 16 << 20
	// A merge that fills the disk holds up the increments, so one that has failed waits.
	mergeRetryAfter = 10 * time.Minute
)

// upkeep is a follower's work of starting new chains and removing old ones.
type upkeep struct {
	merge     *merge // or nil
	nextMerge time.Time
	listed    []state                  // the folder at the last scan, until it has been pruned
	ages      map[string]time.Duration // the Running of each base that has been read, by state
	unproven  map[string]bool          // the files that are named like archives, and may not be this backup's
	pruneErr  string                   // the last that was logged
}

// merge is a base that is being written in the background.
type merge struct {
	chain  chain
	cancel context.CancelFunc
	done   chan struct{}
	size   int64
	err    error
}

// checkChain has the folder read again if an archive of the present chain has gone.
func (f *follower) checkChain() (err error) {
	if f.listed, _, err = f.folder.list(); err != nil {
		return err
	}
	files := map[string]bool{}
	for _, s := range f.listed {
		files[s.name+baseSuffix], files[s.name+incrementSuffix] = s.hasBase, s.hasIncrement
	}
	if i := slices.IndexFunc(f.chain.states, func(s state) bool { return !files[s.file()] }); i >= 0 {
		f.store.Logger.Error("the backup has lost an archive, and will make up for it", "error", missing(f.folder.root, f.chain.states[i].file()))
		f.forgetManifest()
		f.listed = nil
	}
	return nil
}

// tidy prunes, which may make room for a round that has failed, and starts a merge if one is due.
func (f *follower) tidy(caughtUp bool) {
	f.logPruning(f.prune())
	c := f.chain
	if !caughtUp || f.merge != nil || len(c.states) == 1 || time.Now().Before(f.nextMerge) {
		return
	}
	if c.increments > max(c.baseSize, leastToMerge) || f.isOld(c.states[0]) {
		ctx, cancel := context.WithCancel(context.Background())
		m := &merge{chain: c, cancel: cancel, done: make(chan struct{})}
		f.merge = m
		go func() {
			defer close(m.done)
			m.size, m.err = f.folder.merge(ctx, c)
		}()
	}
}

// collectMerge takes the outcome of a merge, if one has ended.
func (f *follower) collectMerge() {
	m := f.merge
	if m == nil {
		return
	}
	select {
	case <-m.done:
	default:
		return
	}
	f.stopMerge()
	if m.err != nil {
		f.store.Logger.Error("the backup cannot merge its increments into a new base", "folder", f.folder.root, "error", m.err)
		f.nextMerge = time.Now().Add(mergeRetryAfter)
		if errors.Is(m.err, disk.ErrDamaged) {
			f.forgetManifest()
		}
		return
	}
	rest := slices.Clone(f.chain.states[len(m.chain.states)-1:])
	rest[0].hasBase = true
	f.chain = chain{rest, m.size, f.chain.increments - m.chain.increments}
}

func (f *follower) stopMerge() {
	if f.merge != nil {
		f.merge.cancel()
		<-f.merge.done
		f.merge = nil
	}
}

// isOld reports whether followers have run for as long as states are kept, since a base's state.
// Dates play no part, so no wrong clock can have archives removed early.
func (f *follower) isOld(base state) bool {
	running, known := f.ages[base.name]
	if !known {
		h, own := f.ownHeader(base)
		if !own {
			return false // the next base will do
		}
		running, f.ages[base.name] = h.Running, h.Running
	}
	return f.running.read()-running >= f.opts.Keep
}

// ownHeader returns an archive's header, if that shows it to be a part of this backup. It logs any
// other file once.
func (f *follower) ownHeader(s state) (h header, own bool) {
	if f.unproven[s.file()] {
		return h, false
	}
	h, err := f.folder.header(s)
	if err == nil && h.Origin == f.origin {
		return h, true
	}
	if err == nil || errors.Is(err, disk.ErrDamaged) || errors.Is(err, store.ErrFormat) {
		f.unproven[s.file()] = true
		f.store.Logger.Warn("the backup will not prune a file that is damaged or not its own; remove it by hand", "file", f.folder.path(s.file()))
	} else {
		f.logPruning(err)
	}
	return h, false
}

func (f *follower) logPruning(err error) {
	if err != nil && err.Error() != f.pruneErr {
		f.store.Logger.Error("the backup cannot remove its old archives", "folder", f.folder.root, "error", err)
		f.pruneErr = err.Error()
	}
}

// prune removes the archives before the newest base that is old enough. It never goes past the base
// of the present chain, which is known to be durable. The oldest go first, so a restore from
// what a crash has left of them fails, and does not give a state that is too early.
func (f *follower) prune() error {
	states := f.listed
	f.listed = nil
	for i, s := range slices.Backward(states) {
		if s.hasBase && s.number <= f.chain.states[0].number && f.isOld(s) {
			states[i].hasBase = false
			return f.remove(states[:i+1])
		}
	}
	return nil
}

// remove removes those archives of some states that are the backup's own.
func (f *follower) remove(states []state) error {
	for _, s := range states {
		if s.hasBase {
			delete(f.ages, s.name)
		}
		for _, archive := range s.archives() {
			if _, own := f.ownHeader(archive); !own {
				continue
			}
			if err := vfs.Ignore(f.folder.fs.Remove(f.folder.path(archive.file())), fs.ErrNotExist); err != nil {
				return err
			}
		}
	}
	return nil
}
