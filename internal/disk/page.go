package disk

import (
	"errors"
	"io"
	"io/fs"
	"sync/atomic"
	"unsafe"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

const (
	pageFile = "page"
	pageSize = 4096
)

// Page is the memory that all processes of a store share. It is never flushed
// and proves nothing unless a writer has set it up since the machine started.
// A process may die between any two stores to it.
type Page struct {
	// Applied is the log position up to which every file has its name. Each read
	// loads it, so it shares its cache line only with words that seldom change.
	Applied  atomic.Uint64
	Session  atomic.Uint64 // changes whenever a writer has opened the store
	Settings atomic.Uint64 // changes with the retention settings
	Salt     atomic.Uint64 // opens each record of this store's log
	_        [4]uint64

	Tail     atomic.Uint64 // where the next record goes
	Flushed  atomic.Uint64 // the position up to which the log is durable
	LastTime atomic.Int64  // no later write gets this time or an earlier one
	Voids    atomic.Uint64 // counts the times that unflushed records were given up

	// Each of these is set during a step and cleared by its success. Whoever
	// takes the step's lock and finds it set knows of a death or a failure.
	Appending, Flushing, FlushingFiles atomic.Bool

	Stuck atomic.Bool // a committed file could not be named

	Begun       atomic.Uint32     // the newest generation that the head announces
	Retired     atomic.Uint32     // the newest generation whose files are all durable
	Suspect     atomic.Uint32     // the newest generation whose files a failed flush may have hit
	_           uint32            // aligns what follows in the same way on every system
	HeadSeq     atomic.Uint64     // the number of the newest durable head
	SealedTime  atomic.Int64      // LastTime when the last generation was sealed
	RetiredTime atomic.Int64      // the same for generation Retired
	Ends        [16]atomic.Uint64 // where recent generations ended
	LogSizes    [2]atomic.Int64

	Collected atomic.Int64  // no version that GC removed was current at this time or later
	Forgotten atomic.Int64  // no key that GC removed was deleted after this time
	Sweeps    atomic.Uint64 // rises before a tombstone is removed
	Prunes    atomic.Uint64 // rises after a folder is removed
}

// Page returns the shared page, or a private empty one while none is mapped.
func (d *Dir) Page() *Page { return d.page.Load() }

// Mapped reports whether the page is the shared one.
func (d *Dir) Mapped() bool { return d.unmap != nil }

// MakePage gives the page's file real blocks, since a store into a hole would
// crash the process on a full disk. No other writer may be live.
func (d *Dir) MakePage() error {
	if err := vfs.Touch(d.FS, d.Meta(pageFile), d.Perm); err != nil {
		return err
	}
	f, err := d.FS.OpenRW(d.Meta(pageFile))
	if err != nil {
		return err
	}
	content := make([]byte, pageSize) // kept, for readers that are still following
	if _, err = f.ReadAt(content, 0); vfs.Ignore(err, io.EOF) == nil {
		_, err = f.WriteAt(content, 0)
	}
	return errors.Join(err, f.Close())
}

// MapPage maps the shared page. One not yet written out is [fs.ErrNotExist].
func (d *Dir) MapPage(writable bool) (err error) {
	open := d.FS.Open
	if writable {
		open = d.FS.OpenRW
	}
	f, err := open(d.Meta(pageFile))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	if info, err := f.Stat(); err != nil {
		return err
	} else if info.Size < pageSize {
		return &fs.PathError{Op: "map", Path: d.Meta(pageFile), Err: fs.ErrNotExist}
	}
	data, unmap, err := f.Map(pageSize, writable)
	if err != nil {
		return err
	}
	d.unmap = unmap
	d.page.Store((*Page)(unsafe.Pointer(&data[0])))
	return nil
}

// Raise makes word at least t.
func Raise(word *atomic.Int64, t int64) {
	for old := word.Load(); old < t && !word.CompareAndSwap(old, t); {
		old = word.Load()
	}
}
