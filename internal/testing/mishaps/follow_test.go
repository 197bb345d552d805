package mishaps

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// replica is a program's copy of one class.
type replica struct {
	class string
	keys  map[string]copied // nil until it has read the class
	// unsure has the keys that only a read, and no change, has shown to have expired.
	unsure map[string]bool
}

// follower is a program that keeps a copy of one class up to date through Watch.
type follower struct {
	replica
	last    persist.Version // from which it resumes
	process *process        // nil while it is away
	cancel  context.CancelFunc
	done    sync.WaitGroup
	mu      sync.Mutex
	changes []persist.Change // not yet handled
	err     error
}

// copied is what a replica has of a key. It is zero for an absent one.
type copied struct {
	time  time.Time
	value string
}

func (f *follower) start(p *process) {
	ctx, cancel := context.WithCancel(context.Background())
	f.process, f.cancel, f.err = p, cancel, nil
	changes := p.Watch(ctx, f.class, "", f.last)
	f.done.Go(func() {
		for change, err := range changes {
			f.mu.Lock()
			f.err = err
			if err == nil {
				f.changes = append(f.changes, change)
			}
			f.mu.Unlock()
		}
	})
}

// stop ends the watch. What it has not handled, it must be told again.
func (f *follower) stop() {
	if f.process != nil {
		f.cancel()
		f.done.Wait()
		f.process, f.changes = nil, nil
	}
}

func (f *follower) take() (changes []persist.Change, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	changes, f.changes = f.changes, nil
	return changes, f.err
}

// watch starts or resumes the follower's watch, and has it handle what that has given.
func (w *world) watch() {
	f, c := &w.follower, w.classes[0]
	if f.class != c.name || !slices.Contains(w.processes[:], f.process) {
		f.stop()
	}
	if f.class != c.name || f.process == nil && f.last.IsZero() {
		f.replica, f.last = replica{class: c.name}, persist.Version{}
	}
	uncertain := f.process == nil && (f.last.Provisional || f.last.Time.Unix() == 0 || f.last.Time.After(w.now())) // time 0 is a notice
	if f.process == nil {
		p := w.anyProcess()
		w.logf("%v: Watch %s after %q", p, c.name, f.last)
		f.start(p)
	}
	w.sleep(time.Second)
	changes, err := f.take()
	w.must(err)
	w.logf("the watcher handles its changes")
	if w.catchUp(f.process, c, &f.replica, changes) {
		// The version that it resumed from may be older than any mishap, or a person's.
		w.require(w.breaks+w.purges > 0 || w.full || len(c.handled) > 0 || uncertain, "no mishap explains the notice")
	}
	if len(changes) > 0 {
		f.last, err = persist.ParseVersion(changes[len(changes)-1].String())
		w.must(err)
	}
	if w.oneIn(2) {
		w.logf("  the watch ends")
		f.stop()
	}
}

// catchUp requires that the changes bring a replica up to date, or hold a notice that they may not.
func (w *world) catchUp(p *process, c *class, r *replica, changes []persist.Change) (noticed bool) {
	told := map[string]persist.Change{}
	for _, change := range changes {
		w.logf("  is told %s/%s %v.%s, skipped: %t, expired: %t", change.Class, change.Key, change.Version, change.Ext, change.Skipped, change.Expired)
		if change.Key == "" {
			noticed = true
		} else if change.Class == c.name {
			told[change.Key] = change
		}
	}
	keys := map[string]copied{}
	if r.unsure == nil {
		r.unsure = map[string]bool{}
	}
	for _, key := range keyNames {
		v, newest := w.current(p, c, key), c.newest(key)
		if v != nil {
			keys[key] = copied{v.time, v.value}
		}
		change, ok := told[key]
		lapsed := v == nil && newest != nil && newest.mayHaveExpired && !change.Deleted()
		r.unsure[key] = r.unsure[key] && !ok
		switch {
		case r.keys == nil || noticed: // It reads the whole class.
			r.unsure[key] = lapsed
		case lapsed && ok: // The expiry is reported when GC comes to it.
			keys[key] = copied{newest.time, newest.value}
		case lapsed:
			keys[key] = r.keys[key]
		case !ok:
			w.require(r.keys[key] == keys[key] || r.unsure[key] && v != nil && v.mayHaveExpired, "it was not told that %s has %v", key, v)
		case v == nil:
			w.require(change.Deleted(), "it was told that %s has a value", key)
		default:
			w.require(change.Time.Equal(v.time) && !change.Deleted(), "it was not told last that %s has %v", key, v)
		}
	}
	r.keys = keys
	return noticed
}
