package catalog

import (
	"bytes"
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

const (
	maxCachedValue = 256 << 10
	valueOverhead  = 96
)

// value is an entry's place in the cache. The entry gets it before the file is
// read and loses it at any sign of change, so a change during the read counts.
//
// It does not point to its entry, which would keep that entry's whole block alive.
type value struct {
	until      moment
	generation uint32      // of its folder
	used       atomic.Bool // since eviction last came by
	data       atomic.Pointer[[]byte]
}

func (c *Catalog) valueOf(f *folder, e *entry) *value {
	v := e.value.Load()
	if v != nil && v.generation == f.generation && (v.until == forever || v.until >= c.now()) {
		return v
	}
	if c.values.limit <= 0 {
		return nil
	}
	v = &value{until: forever, generation: f.generation}
	if !f.watched {
		v.until = c.now() + trust
	}
	e.value.Store(v)
	return v
}

// cache bounds the memory of values. It evicts the oldest that has not been
// used since its last chance.
type cache struct {
	limit int64

	mu    sync.Mutex
	size  int64
	queue []*value
}

func (c *cache) add(v *value, data []byte) {
	if len(data) > maxCachedValue || int64(len(data)) > c.limit/4 {
		return
	}
	if !v.data.CompareAndSwap(nil, new(bytes.Clone(data))) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue, c.size = append(c.queue, v), c.size+v.cost()
	for chances := len(c.queue); c.size > c.limit; chances-- {
		oldest := c.queue[0]
		c.queue[0], c.queue = nil, c.queue[1:]
		if chances > 0 && oldest.used.Swap(false) {
			c.queue = append(c.queue, oldest)
			continue
		}
		c.size -= oldest.cost()
		oldest.data.Store(nil)
	}
}

func (v *value) cost() int64 { return int64(cap(*v.data.Load())) + valueOverhead }

// Value returns the caller's own copy of a version's content. If the file has
// been removed, the catalog has taken note and the error is [fs.ErrNotExist].
func (c *Catalog) Value(found Found) ([]byte, error) {
	v := found.value
	if v != nil {
		if data := v.data.Load(); data != nil {
			if !v.used.Load() {
				v.used.Store(true)
			}
			return bytes.Clone(*data), nil
		}
	}
	data, _, err := c.ReadFile(found.Version)
	if err == nil && v != nil {
		c.values.add(v, data)
		c.noteRead()
	}
	return data, err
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

// Open opens a version under its shared lock, with the errors of [Catalog.Value].
func (c *Catalog) Open(v disk.Version) (vfs.Source, error) {
	op, unretired := c.log.Unretired()[v]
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
		}
	}
	if err != nil {
		return nil, err
	}
	// If GC has the lock it is removing the name. The open file stays whole, so
	// there is no need to wait or to start again.
	if _, err := f.TryLock(false); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return c.log.Checked(v, f), nil
}

// loggedValue is content that only the log can be trusted to hold.
type loggedValue struct {
	*bytes.Reader
	time int64
}

func (loggedValue) Close() error { return nil }

func (v loggedValue) Stat() (vfs.Info, error) {
	return vfs.Info{Kind: vfs.Regular, Size: v.Size(), ModTime: v.time}, nil
}

// Stat describes a version's content.
func (c *Catalog) Stat(v disk.Version) (vfs.Info, error) {
	if _, unretired := c.log.Unretired()[v]; !unretired {
		return c.dir.FS.Lstat(c.dir.Path(v))
	}
	f, err := c.Open(v)
	if err != nil {
		return vfs.Info{}, err
	}
	info, err := f.Stat()
	return info, errors.Join(err, f.Close())
}
