package simfs

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"syscall"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// tracker records the changed names of a folder, under the disk's lock.
type tracker struct {
	*file
	names   map[string]bool
	missed  bool
	changed chan struct{}
}

// BootID implements [vfs.FS]. It changes with each [Disk.Cut].
func (p *Process) BootID() string { return strconv.Itoa(p.disk.boots) }

// Track implements [vfs.FS].
func (p *Process) Track(dir string) (made vfs.Tracker, err error) {
	if p.disk.opts.NoWatcher || p.disk.opts.Fold {
		return nil, errors.ErrUnsupported
	}
	err = p.do(Watch, dir, func() error {
		n, _, err := p.findKind(dir, vfs.Dir)
		if err != nil {
			return err
		}
		t := &tracker{file: p.newFile(n, dir, false), names: map[string]bool{}, changed: make(chan struct{}, 1)}
		if n.trackers == nil {
			n.trackers = map[*tracker]struct{}{}
		}
		n.trackers[t], made = struct{}{}, t
		return nil
	})
	return made, err
}

func (t *tracker) note(name string) {
	t.names[name], t.missed = true, t.missed || t.proc.disk.dropEvents
	select {
	case t.changed <- struct{}{}:
	default:
	}
}

func (t *tracker) Changed() <-chan struct{} { return t.changed }

func (t *tracker) List(each func(string, vfs.Kind)) error { return t.proc.list(t.path, t.node, each) }

// Stat never waits, since no two changes get the same time.
func (t *tracker) Stat(bool) (vfs.Info, error) { return t.file.Stat() }

func (t *tracker) Changes(each func(string, vfs.Kind, bool)) error {
	var changed []entry
	err := t.proc.do(Read, t.path, func() error {
		if t.missed {
			return syscall.EOVERFLOW
		}
		for _, name := range slices.Sorted(maps.Keys(t.names)) {
			changed = append(changed, entry{name: name, node: t.node.entries[name].node})
		}
		clear(t.names)
		return nil
	})
	for _, e := range changed {
		if e.node == nil {
			each(e.name, vfs.Other, false)
		} else {
			each(e.name, e.node.info.Kind, true)
		}
	}
	return err
}

func (t *tracker) Close() {
	_ = t.file.Close() // which takes effect even if it fails
	t.proc.disk.mu.Lock()
	defer t.proc.disk.mu.Unlock()
	delete(t.node.trackers, t)
}
