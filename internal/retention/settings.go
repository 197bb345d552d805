package retention

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"sync/atomic"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/disk"
)

// Settings is the retention of every class, as stored in the directory. All
// processes go by it, so none removes history that another wants.
type Settings struct {
	dir    *disk.Dir
	loaded atomic.Pointer[loadedSettings]
}

type loadedSettings struct {
	count   uint64 // the count of changes before the file was read
	classes map[string]Policy
}

// Load reads a store's settings.
func Load(d *disk.Dir) (*Settings, error) {
	s := &Settings{dir: d}
	_, err := s.reload()
	return s, err
}

// Of returns a class's policy. It makes no system call unless that has changed.
func (s *Settings) Of(class string) (Policy, error) {
	loaded, err := s.loaded.Load(), error(nil)
	if loaded.count != s.dir.SettingsChanges() {
		if loaded, err = s.reload(); err != nil {
			return Policy{}, err
		}
	}
	return loaded.classes[class], nil
}

func (s *Settings) reload() (*loadedSettings, error) {
	loaded := &loadedSettings{count: s.dir.SettingsChanges()}
	var err error
	loaded.classes, err = readSettings(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		loaded.classes, err = keepEverything(s.dir)
	}
	if err != nil {
		return nil, err
	}
	s.loaded.Store(loaded)
	return loaded, nil
}

// Cached returns a class's policy as it was last read. It does no I/O.
func (s *Settings) Cached(class string) Policy { return s.loaded.Load().classes[class] }

// CachedAll returns every class's policy in the same way. The map must not be changed.
func (s *Settings) CachedAll() map[string]Policy { return s.loaded.Load().classes }

// Reload reads the settings again, since a person may have edited the file.
func (s *Settings) Reload() error {
	_, err := s.reload()
	return err
}

// keepEverything stands in for lost settings: nobody can say what was wanted.
func keepEverything(d *disk.Dir) (map[string]Policy, error) {
	classes := map[string]Policy{}
	return classes, d.List(disk.Folder{}, func(e disk.Entry) {
		if e.Role == disk.Subfolder {
			classes[e.Segment] = Policy{Retention: gc.Retention{All: true}}
		}
	})
}

// Adopt gives a directory settings unless it has some, with the classes that are
// already there keeping everything. The caller holds the gate.
func Adopt(d *disk.Dir) error {
	if _, err := d.FS.Lstat(d.Meta(settingsFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	classes, err := keepEverything(d)
	if err != nil {
		return err
	}
	return writeSettings(d, classes)
}

// SaveTo writes the settings into another store, which no process has open.
func (s *Settings) SaveTo(d *disk.Dir) error {
	loaded, err := s.reload()
	if err != nil {
		return err
	}
	return writeSettings(d, loaded.classes)
}

// Update edits a class's retention, durably. No other process changes it between
// the read and the write.
func (s *Settings) Update(ctx context.Context, class string, edit func(*gc.Retention)) error {
	return s.change(ctx, class, func(p Policy) (Policy, error) {
		r := p.Retention
		edit(&r)
		r.Permanent = r.Permanent || p.Permanent
		switch {
		case negative(r):
			return p, fmt.Errorf("%w: a number is negative", gc.ErrRetention)
		case r.Permanent && r.Expire > 0:
			return p, fmt.Errorf("%w: class %q is permanent, so its keys cannot expire", gc.ErrRetention, class)
		case r == p.Retention:
			return p, nil
		}
		if _, err := s.dir.FS.Stat(s.dir.FolderPath(disk.Folder{Class: class})); !errors.Is(err, fs.ErrNotExist) && (!p.All || p.Expire > 0) {
			p.since = max(p.since, s.dir.GCHorizon())
		}
		p.Retention = r
		return p, nil
	})
}

// ForgetHistory records that a class's past up to a time is about to be purged, so that
// a read of that past does not trust the retention to have kept it.
func (s *Settings) ForgetHistory(ctx context.Context, class string, upTo func() int64) error {
	return s.change(ctx, class, func(p Policy) (Policy, error) {
		if p.All || p.For > 0 || p.Versions > 1 {
			p.since = max(p.since, upTo())
		}
		return p, nil
	})
}

func (s *Settings) change(ctx context.Context, class string, edit func(Policy) (Policy, error)) error {
	return s.dir.WithGate(ctx, func() error {
		loaded, err := s.reload()
		if err != nil {
			return err
		}
		policy, err := edit(loaded.classes[class])
		if err != nil {
			return err
		}
		if policy == loaded.classes[class] {
			return s.dir.FS.SyncDir(s.dir.MetaPath()) // whoever set it may have died before this
		}
		classes := maps.Clone(loaded.classes)
		classes[class] = policy
		defer s.dir.NoteSettingsChange()
		return s.dir.WithReserve(func() error { return writeSettings(s.dir, classes) })
	})
}
