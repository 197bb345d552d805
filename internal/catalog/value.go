package catalog

import (
	"bytes"
	"errors"
	"io/fs"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Value returns a copy of a version's content. If the file has been removed, the catalog drops the
// version, and the error is [fs.ErrNotExist].
func (c *Catalog) Value(found Found) (Content, error) {
	v := found.value
	if v != nil {
		if cached := v.data.Load(); cached != nil {
			if !v.used.Load() {
				v.used.Store(true)
			}
			return Content{bytes.Clone(cached.Data), cached.Edited}, nil
		}
	}
	data, info, err := c.ReadFile(found.Version)
	content := Content{data, c.dir.EditedAt(found.Version, info)}
	if err == nil && v != nil {
		c.values.add(v, content)
		c.noteRead()
	}
	return content, err
}

// ReadFile is [Catalog.Value] without the cache. It also describes the file.
func (c *Catalog) ReadFile(v disk.Version) ([]byte, vfs.Info, error) {
	f, err := c.Open(v)
	if err != nil {
		return nil, vfs.Info{}, err
	}
	data, info, err := vfs.ReadAll(f)
	return data, info, errors.Join(err, f.Close())
}

// Open opens a version's file with a shared lock, which keeps GC away. Its errors are those of
// [Catalog.Value].
func (c *Catalog) Open(v disk.Version) (vfs.Source, error) {
	if data, pending, err := c.log.Pending(v); err != nil {
		return nil, err
	} else if pending {
		return loggedValue{bytes.NewReader(data), v.Time}, nil
	}
	op, unretired := c.log.OnlyInLog(v)
	if unretired && op.Temp == "" {
		return loggedValue{bytes.NewReader(op.Data), v.Time}, nil
	}
	f, err := c.dir.FS.Open(c.dir.Path(v))
	if unretired && errors.Is(err, fs.ErrNotExist) {
		f, err = c.dir.FS.Open(c.dir.In(v.Folder(), op.Temp))
	}
	if errors.Is(err, fs.ErrNotExist) {
		if goneErr := c.Gone(v); goneErr != nil {
			err = goneErr
		} else if _, stays := c.log.Unretired()[v]; stays {
			err = &disk.DamageError{Path: c.dir.Path(v), Err: errors.New("it was written just before a crash, and has been removed; open the store for writing to get past that")}
		}
	}
	if err != nil {
		return nil, err
	}
	// If GC holds the lock, it is unlinking the file. The open file stays readable, so there is no
	// need to wait or retry.
	if _, err := f.TryLock(false); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	// A checkpoint restores a lost file only for the readers that have locked it by then.
	if c.log.FlushHasFailed() && c.dir.Replaced(v, f) {
		_ = f.Close() // it was only opened
		return c.Open(v)
	}
	return c.log.Checked(v, f), nil
}

// loggedValue is a value read from the log, since its file is deferred or may not have survived a crash.
type loggedValue struct {
	*bytes.Reader
	time int64
}

func (loggedValue) Close() error { return nil }

func (v loggedValue) Stat() (vfs.Info, error) { return loggedInfo(v.time, v.Size()), nil }

func loggedInfo(time, size int64) vfs.Info {
	return vfs.Info{Kind: vfs.Regular, Size: size, ModTime: time}
}

// Stat describes a version's content.
func (c *Catalog) Stat(v disk.Version) (vfs.Info, error) {
	if _, unretired := c.log.Unretired()[v]; !unretired {
		return c.lstat(v)
	}
	f, err := c.Open(v)
	if err != nil {
		return vfs.Info{}, err
	}
	info, err := f.Stat()
	return info, errors.Join(err, f.Close())
}
