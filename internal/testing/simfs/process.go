package simfs

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Process is one program's view of a [Disk], mounted at a path of its own.
type Process struct {
	disk    *Disk
	root    string
	unmount func()
	hook    atomic.Pointer[Hook]

	// Guarded by the disk's lock.
	dead     bool
	files    map[*handle]struct{}
	watchers map[*eventQueue]struct{}
	maps     int
}

var (
	_         vfs.FS = (*Process)(nil)
	processes atomic.Int64
)

// Start mounts the disk for a new process, until [Process.Exit]. The hook may be nil.
func (d *Disk) Start(hook Hook) *Process {
	root, err := filepath.Abs("/simfs/" + strconv.FormatInt(processes.Add(1), 10))
	if err != nil {
		panic(err)
	}
	p := &Process{disk: d, root: root, files: map[*handle]struct{}{}, watchers: map[*eventQueue]struct{}{}}
	p.SetHook(hook)
	p.unmount = vfs.Mount(root, p)
	return p
}

// Path returns this process's path for a slash-separated path from the disk's root.
func (p *Process) Path(name string) string { return filepath.Join(p.root, filepath.FromSlash(name)) }

// SetHook replaces the hook, or removes it if that is nil.
func (p *Process) SetHook(hook Hook) { p.hook.Store(&hook) }

// Kill drops the process's locks and files, and fails its later calls. Its
// goroutines go on and can still reach shared memory: to stop one dead, kill it
// while it is blocked in the hook.
func (p *Process) Kill() {
	p.disk.mu.Lock()
	defer p.disk.mu.Unlock()
	p.dead, p.maps = true, 0
	for h := range p.files {
		p.closeHandle(h)
	}
	for w := range p.watchers {
		p.stopWatcher(w)
	}
	p.disk.unlocked.Broadcast()
}

// Exit kills the process and unmounts its paths.
func (p *Process) Exit() {
	p.Kill()
	p.unmount()
}

// Handles returns how many files, locks, watchers and mappings the process has open.
func (p *Process) Handles() int {
	p.disk.mu.Lock()
	defer p.disk.mu.Unlock()
	return len(p.files) + len(p.watchers) + p.maps
}

func (p *Process) closeHandle(h *handle) {
	p.disk.unlock(h)
	h.closed = true
	delete(p.files, h)
	h.node.handles--
	delete(p.disk.nameless, h.node)
	p.disk.release(h.node)
}

// call asks the hook, and then runs effect under the disk's lock with the hook's error.
func (p *Process) call(op Op, path string, effect func(injected error) error) error {
	var err error
	if hook := *p.hook.Load(); hook != nil {
		name, _ := p.relative(path)
		err = hook(Call{op, name})
	}
	p.disk.mu.Lock()
	defer p.disk.mu.Unlock()
	switch {
	case p.dead:
		err = ErrKilled
	case p.disk.readOnly && (op.Changes() || op == OpenRW):
		err = syscall.EROFS
	default:
		err = effect(err)
	}
	if err != nil {
		return &fs.PathError{Op: string(op), Path: path, Err: err}
	}
	return nil
}

// do is call for an effect that happens wholly or not at all.
func (p *Process) do(op Op, path string, effect func() error) error {
	return p.call(op, path, func(injected error) error {
		if injected != nil {
			return injected
		}
		return effect()
	})
}

// flush is call for a flush of the nodes that targets visits.
func (p *Process) flush(op Op, path string, targets func(visit func(*node)) error) error {
	return p.call(op, path, func(injected error) error {
		p.disk.recordAllMappedWrites()
		visit := (*node).flush
		switch {
		case errors.Is(injected, ErrSkip):
			injected, visit = nil, func(*node) {}
		case errors.Is(injected, syscall.EMFILE), errors.Is(injected, syscall.EACCES):
			return injected // it could not be opened, so no flush began
		case injected != nil && !isPartial(injected):
			visit = func(n *node) {
				if op == SyncAll {
					p.disk.failWriteback(n)
				} else if n.failFlush() {
					p.disk.writeErrors++
				}
			}
		case op == SyncData:
			visit = (*node).flushData
		}
		if err := targets(visit); err != nil {
			return err
		}
		return injected
	})
}

func (p *Process) relative(path string) (name string, inside bool) {
	if path == p.root {
		return ".", true
	}
	name, inside = strings.CutPrefix(path, p.root+string(filepath.Separator))
	return filepath.ToSlash(name), inside
}

const maxName = 255

// locate returns the place of a path, whose folder must exist.
func (p *Process) locate(path string) (place, error) {
	rest, inside := p.relative(filepath.Clean(path))
	if !inside {
		return place{}, syscall.ENOENT
	}
	for dir := p.disk.root; ; {
		name, below, more := strings.Cut(rest, "/")
		if len(name) > maxName {
			return place{}, syscall.ENAMETOOLONG
		}
		at := place{dir, p.disk.fold(name), name}
		if !more {
			return at, nil
		}
		dir, rest = at.node(), below
		switch {
		case dir == nil:
			return place{}, syscall.ENOENT
		case dir.info.Kind != vfs.Dir:
			return place{}, syscall.ENOTDIR
		}
	}
}

// vacant is locate for a name that must be new.
func (p *Process) vacant(path string) (place, error) {
	at, err := p.locate(path)
	if err == nil && (at.node() != nil || at.name == ".") {
		err = syscall.EEXIST
	}
	return at, err
}

// find returns what a path names, and its place as it is spelled on the disk.
func (p *Process) find(path string) (*node, place, error) {
	at, err := p.locate(path)
	switch {
	case err != nil:
		return nil, at, err
	case at.name == ".":
		return at.dir, place{name: filepath.Base(p.root)}, nil
	case at.node() == nil:
		return nil, at, syscall.ENOENT
	}
	at.name = at.dir.entries[at.key].name
	return at.node(), at, nil
}

// findKind is find for a path that must name a file, or must name a folder.
func (p *Process) findKind(path string, kind vfs.Kind) (*node, place, error) {
	n, at, err := p.find(path)
	switch {
	case err != nil || n.info.Kind == kind:
		return n, at, err
	case kind == vfs.Dir:
		return nil, at, syscall.ENOTDIR
	}
	return nil, at, syscall.EISDIR
}

func (p *Process) link(n *node, path string) error {
	at, err := p.vacant(path)
	if err == nil {
		p.disk.setName(at, n)
	}
	return err
}

func (p *Process) stopWatcher(w *eventQueue) {
	for dir := range w.dirs {
		w.forget(dir)
	}
	w.stopped, w.queue = true, nil
	delete(p.watchers, w)
	w.wake.Signal()
}
