// Package index derives ordered indexes from the rows of a class, and keeps them in memory.
//
// It reads every row on first use, and then follows the catalog. So an index is right whatever wrote a
// row, and leaves nothing on disk. A row that cannot be read is reported by every scan, never left out.
package index

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/parallel"
	"github.com/fsjournal/fsjournal/internal/store"
)

// Extract returns a row's tuple for each index. That is empty if the index leaves the row out.
type Extract func(store.Value) ([]Tuple, error)

// Set is the indexes of one class. It is safe for concurrent use.
type Set struct {
	store   *store.Store
	class   string
	extract Extract
	recent  recentRows

	mu chan struct{} // guards the fields below it
	trees
	generation uint64                  // counts the times that it has read changed rows
	feed       *catalog.Feed           // nil until first used
	changed    map[string]disk.Version // the keys that are yet to be read
	unwatched  map[string]bool         // the keys whose files could be edited without an event
	expired    map[string]int64        // the times of the rows that GC is about to remove
	nextPoll   time.Time               // of those two
}

// NewSet returns some indexes of a class. It reads nothing yet.
func NewSet(s *store.Store, class string, indexes int, extract Extract) *Set {
	return &Set{store: s, class: class, extract: extract, mu: make(chan struct{}, 1), unwatched: map[string]bool{}, expired: map[string]int64{}, trees: newTrees(indexes)}
}

// upToDate brings the indexes up to all that the store shows now, and calls look under their lock.
// It reads the key suspect again, unless that is "".
func (s *Set) upToDate(ctx context.Context, suspect string, look func() error) error {
	select {
	case s.mu <- struct{}{}:
		defer func() { <-s.mu }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if r := s.rows[suspect]; r != nil {
		s.reread(r)
	}
	for _, r := range s.failed.Values() {
		s.reread(r) // the cause may have passed, and no change would say so
	}
	for again := true; again; {
		err := s.store.WhileOpenCancelable(ctx, s.findChanges)
		if err == nil {
			again, err = s.readChanged(ctx)
		}
		if err != nil {
			return err
		}
	}
	return look()
}

func (s *Set) note(v disk.Version) {
	if s.changed == nil {
		s.changed = map[string]disk.Version{}
	}
	s.changed[v.Name] = v
}

// has reports whether a key's row, read or not, is the version with a certain time.
func (s *Set) has(key string, at int64) bool {
	if v, unread := s.changed[key]; unread {
		return v.Live() && v.Time == at
	}
	return s.rows[key] != nil && s.rows[key].Time == at
}

func (s *Set) reread(r *row) {
	if _, superseded := s.changed[r.Name]; !superseded {
		s.note(r.Version)
	}
}

func (s *Set) findChanges(ctx context.Context) error {
	if s.feed == nil {
		return s.start(ctx)
	}
	changes, err := s.feed.Poll(ctx)
	for _, c := range changes {
		switch {
		case c.Name == "": // a gap stands for keys that came and went
		case c.Expired && c.Kind == changelog.Noted && s.has(c.Name, c.Time):
			s.expired[c.Name] = c.Time // while its file is there, it comes back if the clock does
		default:
			s.note(c.Version)
		}
	}
	if s.feed.Unordered { // events may have been missed too
		for key := range s.rows {
			s.unwatched[key] = true
		}
	}
	if len(s.unwatched)+len(s.expired) > 0 && time.Now().After(s.nextPoll) {
		s.pollFiles()
	}
	return err
}

func (s *Set) start(ctx context.Context) error {
	feed := s.store.Catalog.Subscribe(catalog.Range{Class: s.class})
	feed.WatchFolders()
	if err := feed.Snapshot(ctx, func(versions []disk.Version) { s.note(versions[len(versions)-1]) }); err != nil {
		feed.Close()
		return err
	}
	s.feed = feed
	runtime.AddCleanup(s, (*catalog.Feed).Close, feed)
	return nil
}

// pollFiles finds the edits and removals that no event tells of. It takes at most a twentieth of the time.
func (s *Set) pollFiles() {
	began := time.Now()
	for key := range s.unwatched {
		r := s.rows[key]
		watched := s.store.Catalog.Watched(r.Folder())
		if info, err := s.store.Catalog.Stat(r.Version); err != nil || info.ModTime != r.modTime || info.Size != r.size {
			s.reread(r)
		} else if watched {
			delete(s.unwatched, key)
		}
	}
	for key, at := range s.expired {
		if _, unread := s.changed[key]; unread {
			continue
		}
		if s.has(key, at) {
			if _, err := s.store.Catalog.Stat(s.rows[key].Version); !errors.Is(err, fs.ErrNotExist) {
				continue
			}
			s.note(disk.Version{Key: s.rows[key].Key})
		}
		delete(s.expired, key)
	}
	s.nextPoll = time.Now().Add(max(time.Second, 20*time.Since(began)))
}

// readChanged reports whether a file had gone, in which case the feed has a later change.
func (s *Set) readChanged(ctx context.Context) (gone bool, err error) {
	if len(s.changed) == 0 {
		return false, nil
	}
	s.generation++
	for versions := range slices.Chunk(slices.Collect(maps.Values(s.changed)), 4096) {
		rows, watched := make([]*row, len(versions)), make([]bool, len(versions))
		err := parallel.For(len(versions), min(parallel.Cores(), 1+len(versions)/64), func(i int) (err error) {
			if versions[i].Live() {
				watched[i] = s.store.Catalog.Watched(versions[i].Folder())
				rows[i], err = s.read(ctx, versions[i])
			}
			return err
		})
		if err != nil {
			return false, err
		}
		for i, v := range versions {
			delete(s.changed, v.Name)
			delete(s.unwatched, v.Name)
			if rows[i] != nil {
				rows[i].generation = s.generation
			}
			s.put(v.Name, rows[i])
			gone = gone || v.Live() && rows[i] == nil
			if rows[i] != nil && (!watched[i] || rows[i].modTime == 0) {
				s.unwatched[v.Name] = true
			}
		}
	}
	s.changed = nil
	return gone, nil
}

// read returns nil if the version's file has gone. It fails only for a cause that is not the row's own.
func (s *Set) read(ctx context.Context, v disk.Version) (*row, error) {
	r, value := &row{Version: v}, store.Value{Version: v}
	err := s.store.WhileOpen(ctx, func() error {
		data, info, err := s.store.Catalog.ReadFile(v)
		if err == nil {
			value.Content = catalog.Content{Data: data, Edited: s.store.Dir.EditedAt(v, info)}
			r.modTime, r.size = info.ModTime, info.Size
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return r, s.fill(r, value, err)
}

// Unreadable reports whether a read has failed because of the one file, so that others may work.
func Unreadable(err error) bool {
	return errors.Is(err, disk.ErrDamaged) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EIO)
}

// fill gives a row its tuples, from the outcome of reading it.
func (s *Set) fill(r *row, value store.Value, readErr error) error {
	if readErr != nil && (!Unreadable(readErr) || value.Ext == "") { // without a version, it failed before it came to the file
		return readErr
	}
	r.edited = value.Edited
	if readErr == nil {
		r.tuples, r.err = s.extract(value)
	}
	r.err = cmp.Or(readErr, r.err)
	return nil
}
