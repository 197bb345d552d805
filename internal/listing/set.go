package listing

import (
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

const (
	// largeSize is the size of a folder with about 15,000 names on ext4.
	largeSize = 1 << 20
	// maxKept leaves other programs a share of the user's inotify instances.
	maxKept = 8
	// longestWait bounds the wait for another process to store its last change.
	longestWait = 50 * time.Millisecond
)

// Set is the listings of one handle on a store. It is safe for concurrent use.
type Set struct {
	dir      *disk.Dir
	writable bool
	running  sync.WaitGroup

	mu      sync.Mutex
	keepers map[disk.Folder]*keeper
}

// NewSet returns the listings of a store. Unless it is writable, it changes nothing there.
func NewSet(d *disk.Dir, writable bool) *Set {
	return &Set{dir: d, writable: writable, keepers: map[disk.Folder]*keeper{}}
}

func (s *Set) wants(id disk.Folder, info vfs.Info) bool {
	return info.Kind == vfs.Dir && info.Size >= largeSize && id.Class != "" && s.dir.FS.BootID() != ""
}

// Open returns a listing of a folder, from no earlier than the stat that the caller has just taken. It
// returns nil if the folder is small, or if no such listing can be had.
func (s *Set) Open(id disk.Folder, info vfs.Info) *Listing {
	if !s.wants(id, info) {
		return nil
	}
	for range 2 { // a keeper that has lost track of its folder stops
		if k := s.keeperOf(id, true); k == nil {
			break
		} else if l, err := k.current(info); err == nil {
			return l
		}
	}
	l, err := s.awaitStored(id, info)
	if err != nil {
		l, _ = listPrivately(s.dir, id) // the caller's own listing meets any error that matters
	}
	return l
}

// awaitStored reads a stored listing. If the folder has only just changed, it waits a little for the keeper.
func (s *Set) awaitStored(id disk.Folder, info vfs.Info) (*Listing, error) {
	// Listing takes about 15 ms for each megabyte, and a keeper needs as long.
	patience := min(longestWait, time.Duration(info.Size/largeSize-1)*5*time.Millisecond)
	for waited := time.Duration(0); ; waited += time.Millisecond {
		file, err := s.dir.FS.Open(string(s.dir.Listing(id)))
		if err != nil {
			return nil, err
		}
		l, err := read(s.dir, file, id, info)
		if !errors.Is(err, errStale) || waited >= patience || time.Since(time.Unix(0, info.ChangeTime)) > time.Second {
			return l, err
		}
		time.Sleep(time.Millisecond)
		if info, err = s.dir.StatFolder(id); err != nil {
			return nil, err
		}
	}
}

// TakeOver starts to keep a folder's stored listing, if that is current and no other process keeps it.
func (s *Set) TakeOver(id disk.Folder, info vfs.Info) {
	if s.wants(id, info) {
		s.keeperOf(id, false)
	}
}

// Keep is [Set.TakeOver] that lists the folder if it must. It also stores what no event has announced,
// such as a listing that a purge has removed.
func (s *Set) Keep(id disk.Folder) {
	if !s.writable {
		return
	}
	if info, err := s.dir.StatFolder(id); err == nil && s.wants(id, info) {
		if k := s.keeperOf(id, true); k != nil {
			_ = k.use(k.save) // it has stopped after a failure
		}
	}
}

// Discard removes a folder's stored listing, which has been found damaged.
func (s *Set) Discard(id disk.Folder) {
	if k := s.keeperOf(id, false); k != nil {
		_ = k.use(func() error { return errors.Join(errDamaged, s.dir.RemoveListing(k.path)) }) // readers list the folder in any case
	}
}

// keeperOf returns nil if this handle cannot keep the folder's listing.
func (s *Set) keeperOf(id disk.Folder, orList bool) *keeper {
	s.mu.Lock()
	maps.DeleteFunc(s.keepers, func(_ disk.Folder, k *keeper) bool { return k.stopped() })
	k, mayStart := s.keepers[id], s.writable && len(s.keepers) < maxKept
	s.mu.Unlock()
	if k != nil || !mayStart {
		return k
	}
	k, err := newKeeper(s.dir, id, orList) // whose lock also keeps out other goroutines
	if err != nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keepers[id] = k
	s.running.Go(k.run)
	return k
}

// Close stores the listings that the handle keeps. No other call may be under way.
func (s *Set) Close() {
	for _, k := range s.keepers {
		k.finish()
	}
	s.running.Wait()
}
