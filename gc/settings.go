package gc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

const settingsFile = "retention.json"

// Settings is the retention of every class, as stored in the directory. All
// processes go by it, so none removes history that another wants.
type Settings struct {
	dir    *disk.Dir
	loaded atomic.Pointer[loadedSettings]
}

type loadedSettings struct {
	count   uint64 // Page.Settings before the file was read
	classes map[string]Policy
}

// Policy is a class's retention, and how far back that has been in force.
type Policy struct {
	Retention
	since int64 // what was current before this time may have gone under other rules
}

// Expired reports whether a key whose newest version is v is absent at time t.
func (p Policy) Expired(v disk.Version, t int64) bool { return p.expired(v, t) }

// Garbage returns how many of a key's versions, oldest first, need not be kept.
func (p Policy) Garbage(versions []disk.Version, now int64) int {
	return p.judge(versions, now).garbage
}

// HistoryIntact reports whether GC must have left what was current at time t, given
// the newest surviving version up to t, if any, and how many are newer.
func (p Policy) HistoryIntact(v disk.Version, newer int, t, now int64) bool {
	found := v.Ext != ""
	if found && (newer == 0 || v.Time == t) {
		return true
	}
	return t >= p.since && (found || p.Expire == 0) &&
		(p.All || p.For > 0 && later(t, p.For) >= now || found && newer < p.Versions)
}

// LoadSettings reads a store's settings.
func LoadSettings(d *disk.Dir) (*Settings, error) {
	s := &Settings{dir: d}
	_, err := s.reload()
	return s, err
}

// Of returns a class's policy. It makes no system call unless that has changed.
func (s *Settings) Of(class string) (Policy, error) {
	loaded, err := s.loaded.Load(), error(nil)
	if loaded.count != s.dir.Page().Settings.Load() {
		if loaded, err = s.reload(); err != nil {
			return Policy{}, err
		}
	}
	return loaded.classes[class], nil
}

func (s *Settings) reload() (*loadedSettings, error) {
	loaded := &loadedSettings{count: s.dir.Page().Settings.Load()}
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

// keepEverything stands in for lost settings: nobody can say what was wanted.
func keepEverything(d *disk.Dir) (map[string]Policy, error) {
	classes := map[string]Policy{}
	return classes, d.List(disk.Folder{}, func(e disk.Entry) {
		if e.Role == disk.Subfolder {
			classes[e.Segment] = Policy{Retention: Retention{All: true}}
		}
	})
}

// Adopt gives a directory settings unless it has some, with the classes that are
// already there keeping everything. The caller holds the gate.
func Adopt(d *disk.Dir) error {
	if err := vfs.Touch(d.FS, d.Meta(holdFile), d.Perm); err != nil {
		return err
	}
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

// Set replaces a class's retention, durably.
func (s *Settings) Set(ctx context.Context, class string, r Retention) error {
	return s.Update(ctx, class, func(old *Retention) { *old = r })
}

// Update edits a class's retention, durably. No other process changes it between
// the read and the write.
func (s *Settings) Update(ctx context.Context, class string, edit func(*Retention)) error {
	return s.change(ctx, class, func(p Policy) (Policy, error) {
		r := p.Retention
		edit(&r)
		r.Permanent = r.Permanent || p.Permanent
		switch {
		case r.negative():
			return p, fmt.Errorf("%w: a number is negative", ErrRetention)
		case r.Permanent && r.Expire > 0:
			return p, fmt.Errorf("%w: class %q is permanent, so its keys cannot expire", ErrRetention, class)
		case r == p.Retention:
			return p, nil
		}
		if _, err := s.dir.FS.Stat(s.dir.FolderPath(disk.Folder{Class: class})); !errors.Is(err, fs.ErrNotExist) && (!p.All || p.Expire > 0) {
			p.since = max(p.since, s.dir.Page().GCHorizon.Load())
		}
		p.Retention = r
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
		defer s.dir.Page().Settings.Add(1)
		return s.dir.WithReserve(func() error { return writeSettings(s.dir, classes) })
	})
}

// storedPolicy is a Policy as people can read it.
type storedPolicy struct {
	Versions  int       `json:"versions,omitzero"`
	For       duration  `json:"for,omitzero"`
	All       bool      `json:"all,omitzero"`
	Expire    duration  `json:"expire,omitzero"`
	Permanent bool      `json:"permanent,omitzero"`
	Since     time.Time `json:"since,omitzero"`
}

func (p storedPolicy) retention() Retention {
	return Retention{p.Versions, time.Duration(p.For), p.All, time.Duration(p.Expire), p.Permanent}
}

type duration time.Duration

func (d duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = duration(parsed)
	return err
}

// parseSettings is strict, because a mistake that reads as the default would cost
// a class its history.
func parseSettings(data []byte) (stored map[string]storedPolicy, err error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&stored); err != nil {
		return nil, err
	}
	if stored == nil || !json.Valid(data) {
		return nil, errors.New("it should hold one JSON object and nothing else")
	}
	for class, p := range stored {
		if p.retention().negative() {
			return nil, fmt.Errorf("class %q has a negative number", class)
		}
	}
	return stored, nil
}

func readSettings(d *disk.Dir) (map[string]Policy, error) {
	data, err := vfs.ReadFile(d.FS, d.Meta(settingsFile))
	if err != nil {
		return nil, err
	}
	stored, err := parseSettings(data)
	if err != nil {
		return nil, &disk.DamageError{Path: d.Meta(settingsFile), Err: fmt.Errorf("%w (without the file, every class keeps all its versions)", err)}
	}
	classes := make(map[string]Policy, len(stored))
	for class, p := range stored {
		policy := Policy{Retention: p.retention()}
		if p.Permanent {
			policy.Expire = 0
		}
		if !p.Since.IsZero() {
			policy.since = p.Since.UnixNano()
		}
		classes[class] = policy
	}
	return classes, nil
}

func writeSettings(d *disk.Dir, classes map[string]Policy) error {
	stored := make(map[string]storedPolicy, len(classes))
	for class, p := range classes {
		policy := storedPolicy{Versions: p.Versions, For: duration(p.For), All: p.All, Expire: duration(p.Expire), Permanent: p.Permanent}
		if p.since != 0 {
			policy.Since = time.Unix(0, p.since).UTC()
		}
		stored[class] = policy
	}
	data, err := json.MarshalIndent(stored, "", "  ")
	if err != nil {
		return err
	}
	if err := vfs.ReplaceFile(d.FS, d.Meta(settingsFile), append(data, '\n'), d.Perm); err != nil {
		return err
	}
	return d.FS.SyncDir(d.MetaPath())
}
