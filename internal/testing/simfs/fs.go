package simfs

import (
	"errors"
	"syscall"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Open implements [vfs.FS].
func (p *Process) Open(path string) (vfs.File, error) { return p.openExisting(Open, path) }

// OpenRW implements [vfs.FS].
func (p *Process) OpenRW(path string) (vfs.File, error) { return p.openExisting(OpenRW, path) }

func (p *Process) openExisting(op Op, path string) (vfs.File, error) {
	return p.open(op, path, func() (*node, error) {
		n, _, err := p.findKind(path, vfs.Regular)
		return n, err
	})
}

// Create implements [vfs.FS].
func (p *Process) Create(path string, perm vfs.Perm) (vfs.File, error) {
	return p.open(Create, path, func() (*node, error) { return p.make(path, vfs.Regular, perm) })
}

// CreateNameless implements [vfs.FS].
func (p *Process) CreateNameless(dir string, perm vfs.Perm) (vfs.File, error) {
	return p.open(CreateNameless, dir, func() (*node, error) {
		if p.disk.opts.NoNameless {
			return nil, errors.ErrUnsupported
		}
		if _, _, err := p.findKind(dir, vfs.Dir); err != nil {
			return nil, err
		}
		n := p.disk.newNode(vfs.Regular, perm)
		if err := p.disk.reserve(n, 0); err != nil {
			return nil, err
		}
		p.disk.nameless[n] = true
		return n, nil
	})
}

func (p *Process) open(op Op, path string, get func() (*node, error)) (f vfs.File, err error) {
	err = p.do(op, path, func() error {
		n, err := get()
		if err == nil {
			f = p.newFile(n, path, op != Open)
		}
		return err
	})
	return f, err
}

func (p *Process) make(path string, kind vfs.Kind, perm vfs.Perm) (*node, error) {
	at, err := p.vacant(path)
	if err != nil {
		return nil, err
	}
	n := p.disk.newNode(kind, perm)
	if err := p.disk.reserve(n, 0); err != nil {
		return nil, err
	}
	p.disk.setName(at, n)
	return n, nil
}

// Mkdir implements [vfs.FS].
func (p *Process) Mkdir(path string, perm vfs.Perm) error {
	return p.do(Mkdir, path, func() error {
		_, err := p.make(path, vfs.Dir, perm)
		return err
	})
}

// Link implements [vfs.FS].
func (p *Process) Link(from, to string) error {
	return p.do(Link, to, func() error {
		if p.disk.opts.NoLinks {
			return errors.ErrUnsupported
		}
		n, _, err := p.findKind(from, vfs.Regular)
		if err != nil {
			return err
		}
		return p.link(n, to)
	})
}

// Rename implements [vfs.FS].
func (p *Process) Rename(from, to string) error { return p.move(Rename, from, to, p.vacant) }

// Replace implements [vfs.FS].
func (p *Process) Replace(from, to string) error { return p.move(Replace, from, to, p.locate) }

func (p *Process) move(op Op, from, to string, locate func(string) (place, error)) error {
	return p.do(op, to, func() error {
		n, source, err := p.find(from)
		if err != nil {
			return err
		}
		target, err := locate(to)
		switch {
		case err != nil:
			return err
		case target.node() == n:
		case target.node() != nil && target.node().info.Kind == vfs.Dir:
			return syscall.EISDIR
		case source.dir == target.dir:
			source.dir.changes = append(source.dir.changes, change{p.disk.bind(target, n), p.disk.bind(source, nil)})
		default:
			p.disk.setName(target, n)
			p.disk.setName(source, nil)
		}
		return nil
	})
}

// Remove implements [vfs.FS].
func (p *Process) Remove(path string) error { return p.remove(Remove, path, vfs.Regular) }

// RemoveDir implements [vfs.FS].
func (p *Process) RemoveDir(path string) error { return p.remove(RemoveDir, path, vfs.Dir) }

func (p *Process) remove(op Op, path string, kind vfs.Kind) error {
	return p.do(op, path, func() error {
		n, at, err := p.findKind(path, kind)
		switch {
		case err != nil:
			return err
		case len(n.entries) > 0 || at.dir == nil:
			return syscall.ENOTEMPTY
		}
		p.disk.setName(at, nil)
		return nil
	})
}

// List implements [vfs.FS]. Like a real listing it is not atomic. It reads the
// later half of the names in a second call, and misses those removed by then as
// well as all that were added.
func (p *Process) List(dir string, each func(name string, kind vfs.Kind)) error {
	return p.list(dir, nil, each)
}

// list looks up dir unless its folder is given.
func (p *Process) list(dir string, folder *node, each func(name string, kind vfs.Kind)) error {
	var found []entry
	err := p.do(List, dir, func() (err error) {
		if folder == nil {
			folder, _, err = p.findKind(dir, vfs.Dir)
		}
		if err == nil {
			found = sorted(folder.entries)
		}
		return err
	})
	if len(found) > 0 {
		later := found[len(found)/2:]
		found = found[: len(found)/2 : len(found)/2]
		err = p.do(ListMore, dir, func() error {
			for _, e := range later {
				if folder.entries[e.key].node != nil {
					found = append(found, e)
				}
			}
			return nil
		})
	}
	for _, e := range found {
		each(e.name, e.node.info.Kind)
	}
	return err
}

// Stat implements [vfs.FS].
func (p *Process) Stat(path string) (info vfs.Info, err error) {
	err = p.do(Stat, path, func() error {
		n, _, err := p.find(path)
		if err == nil {
			info = n.stat()
		}
		return err
	})
	return info, err
}

// Lstat implements [vfs.FS].
func (p *Process) Lstat(path string) (vfs.Info, error) { return p.Stat(path) }

// Spelling implements [vfs.FS].
func (p *Process) Spelling(path string) (name string, err error) {
	err = p.do(Spelling, path, func() error {
		_, at, err := p.find(path)
		name = at.name
		return err
	})
	return name, err
}

// SyncFile implements [vfs.FS].
func (p *Process) SyncFile(path string) error { return p.flushPath(SyncFile, path, vfs.Regular) }

// SyncDir implements [vfs.FS].
func (p *Process) SyncDir(path string) error { return p.flushPath(SyncDir, path, vfs.Dir) }

func (p *Process) flushPath(op Op, path string, kind vfs.Kind) error {
	return p.flush(op, path, func(visit func(*node)) error {
		n, _, err := p.findKind(path, kind)
		if err == nil {
			visit(n)
		}
		return err
	})
}

// Describe implements [vfs.FS].
func (p *Process) Describe(dir string) (vfs.System, error) {
	_, err := p.Stat(dir)
	return p.disk.opts.System, err
}

// DisableCopyOnWrite implements [vfs.FS]. This disk overwrites every file in place.
func (p *Process) DisableCopyOnWrite(string) {}

// SetModTime implements [vfs.FS].
func (p *Process) SetModTime(path string, t time.Time) error {
	return p.do(SetModTime, path, func() error {
		n, _, err := p.findKind(path, vfs.Regular)
		if err == nil {
			p.disk.setModTime(n, t)
		}
		return err
	})
}
