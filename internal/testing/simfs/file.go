package simfs

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"sync"
	"syscall"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// file is an open handle.
type file struct {
	*handle
	proc        *Process
	path        string
	writable    bool
	writeErrors int // the node's writeback errors that this handle has reported, or that came before it
}

func (p *Process) newFile(n *node, path string, writable bool) *file {
	f := &file{handle: &handle{node: n}, proc: p, path: path, writable: writable, writeErrors: n.writeErrors}
	if n.errorUnreported {
		f.writeErrors--
	}
	p.files[f.handle] = struct{}{}
	n.handles++
	return f
}

// usable returns why the handle cannot serve a call.
func (f *file) usable(op Op) error {
	switch {
	case f.closed:
		return fs.ErrClosed
	case !f.writable && (op == Write || op == Truncate):
		return syscall.EBADF
	}
	return nil
}

func (f *file) do(op Op, effect func() error) error {
	return f.proc.do(op, f.path, func() error {
		if err := f.usable(op); err != nil {
			return err
		}
		return effect()
	})
}

// always is do for an effect that takes place even if the hook returns an error.
func (f *file) always(op Op, effect func(*handle)) error {
	return f.proc.call(op, f.path, func(injected error) error {
		if err := f.usable(op); err != nil {
			return err
		}
		effect(f.handle)
		return injected
	})
}

func (f *file) Close() error { return f.always(Close, f.proc.closeHandle) }

func (f *file) ReadAt(p []byte, off int64) (n int, err error) {
	err = f.do(Read, func() error {
		if off < 0 {
			return syscall.EINVAL
		}
		f.node.recordMappedWrites()
		n = f.node.cached.read(p, off)
		return nil
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(p []byte, off int64) (n int, err error) {
	err = f.proc.call(Write, f.path, func(injected error) error {
		if err := f.usable(Write); err != nil {
			return err
		}
		if isPartial(injected) {
			p = p[:len(p)/2]
		} else if injected != nil {
			return injected
		}
		if len(p) > 0 {
			if err := f.proc.disk.edit(f.node, edit{off, bytes.Clone(p)}); err != nil {
				return err
			}
		}
		n = len(p)
		return injected
	})
	return n, err
}

func (f *file) Zero(off int64, size int) (int, error) { return f.WriteAt(make([]byte, size), off) }

func (f *file) Allocate(size int64) error { return f.Truncate(size) }

func (f *file) Truncate(size int64) error {
	return f.do(Truncate, func() error { return f.proc.disk.edit(f.node, edit{off: size}) })
}

func (f *file) Stat() (info vfs.Info, err error) {
	err = f.do(Stat, func() error {
		info = f.node.stat()
		return nil
	})
	return info, err
}

func (f *file) SetModTime(t time.Time) error {
	return f.do(SetModTime, func() error {
		f.proc.disk.setModTime(f.node, t)
		return nil
	})
}

func (f *file) Attr() (value []byte, err error) {
	if f.proc.disk.opts.NoAttrs {
		return nil, errors.ErrUnsupported
	}
	err = f.do(Attr, func() error {
		value = append(value, f.node.attr...)
		return nil
	})
	return value, err
}

func (f *file) SetAttr(value []byte) error {
	d := f.proc.disk
	if d.opts.NoAttrs {
		return errors.ErrUnsupported
	}
	return f.do(SetAttr, func() error {
		f.node.attr, f.node.info.ChangeTime = string(value), d.uniqueTime()
		d.notifyChanged(f.node)
		return nil
	})
}

// StartSync has nothing to do, since any unflushed write may already be on this disk.
func (f *file) StartSync(int64, int64) {}

func (f *file) DropCache() {
	f.proc.disk.mu.Lock()
	defer f.proc.disk.mu.Unlock()
	f.node.evict()
}

func (f *file) Sync() error     { return f.flush(Sync) }
func (f *file) SyncData() error { return f.flush(SyncData) }

func (f *file) flush(op Op) error {
	return f.proc.flush(op, f.path, func(visit func(*node)) error {
		if err := f.usable(op); err != nil {
			return err
		}
		visit(f.node)
		if f.writeErrors < f.node.writeErrors {
			f.writeErrors, f.node.errorUnreported = f.node.writeErrors, false
			return syscall.EIO
		}
		return nil
	})
}

func (f *file) Link(path string) error {
	return f.proc.do(Link, path, func() error {
		if err := f.usable(Link); err != nil {
			return err
		}
		if err := f.proc.link(f.node, path); err != nil {
			return err
		}
		f.node.linkUnflushed = true
		return nil
	})
}

func (f *file) Map(size int, writable bool) (data []byte, unmap func() error, err error) {
	p := f.proc
	err = f.do(Map, func() error {
		if writable && !f.writable {
			return syscall.EACCES
		}
		// A real mapping would succeed, and then raise SIGBUS.
		if int64(size) > f.node.cached.size || size > len(p.disk.mmap(f.node))*wordSize {
			return syscall.EFAULT
		}
		data = f.node.mapping.bytes()[:size:size]
		p.maps++
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	return data, sync.OnceValue(func() error {
		p.disk.mu.Lock()
		defer p.disk.mu.Unlock()
		p.maps = max(0, p.maps-1)
		return nil
	}), nil
}

func (d *Disk) setModTime(n *node, t time.Time) {
	n.info.ModTime, n.info.ChangeTime = t.UnixNano(), d.uniqueTime()
	d.notifyChanged(n)
}
