package wal

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// PendingVersion is a deferred version whose round has not been completed.
type PendingVersion struct {
	disk.Version
	End Pos // of its record
}

// pendingIndex is the pending versions and their values, read from the log on first need.
type pendingIndex struct {
	mu       sync.Mutex
	from, to Pos // the records that have been read
	values   map[disk.Version]pendingValue
	folders  map[disk.Folder]*pendingFolder
}

type pendingValue struct {
	data []byte
	end  Pos
}

type pendingFolder struct {
	versions   []PendingVersion
	keys       map[string]bool
	subfolders map[string]bool // that lead to a pending version
}

func (x *pendingIndex) folder(id disk.Folder) *pendingFolder {
	f := x.folders[id]
	if f == nil {
		f = &pendingFolder{keys: map[string]bool{}, subfolders: map[string]bool{}}
		x.folders[id] = f
		if id.Class != "" {
			parent, segment := id.Parent()
			x.folder(parent).subfolders[segment] = true
		}
	}
	return f
}

func (l *Log) indexPending(r Record) error {
	x := &l.pending
	for _, op := range r.Ops {
		if l.isDeferred(op, r) {
			x.values[op.Version] = pendingValue{op.Data, r.End}
			f := x.folder(op.Folder())
			f.versions, f.keys[op.Name] = append(f.versions, PendingVersion{op.Version, r.End}), true
		}
	}
	x.to = r.End
	return nil
}

// forgetMade frees the values once a round has outdated them.
func (x *pendingIndex) forgetMade(made Pos) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.from != made {
		x.values, x.folders = nil, nil
	}
}

// withPending calls look with an index that is up to date, unless nothing is pending.
func (l *Log) withPending(look func(*pendingIndex)) error {
	if _, pending := l.Made(); !pending {
		return nil
	}
	x := &l.pending
	x.mu.Lock()
	defer x.mu.Unlock()
	for {
		made := l.made()
		if x.values == nil || x.from != made {
			x.from, x.to, x.values, x.folders = made, made, map[disk.Version]pendingValue{}, map[disk.Folder]*pendingFolder{}
		}
		err := l.Follow(x.to, min(l.applied(), Pos(l.dir.Page().LastDeferred.Load())), l.indexPending)
		if err == nil {
			look(x)
			return nil
		}
		if !errors.Is(err, ErrUnreadable) || l.made() == made { // or else a checkpoint has let the file be reused
			return err
		}
	}
}

// Pending returns the content of a deferred version that has no file yet. It must not be changed.
// If ok is false, the version has a file, or will never have one.
func (l *Log) Pending(v disk.Version) (data []byte, ok bool, err error) {
	var value pendingValue
	err = l.withPending(func(x *pendingIndex) { value, ok = x.values[v] })
	if !ok {
		return nil, false, err
	}
	exists, err := l.madeEarly(v, value.end) // a person may have edited it since
	return value.data, !exists && err == nil, err
}

// NewName returns the name in a rename's tombstone, which may be pending.
func (l *Log) NewName(tombstone disk.Version) (string, error) {
	name, pending, err := l.Pending(tombstone)
	if !pending && err == nil {
		name, err = vfs.ReadFile(l.dir.FS, l.dir.Path(tombstone))
	}
	return string(name), err
}

// HasPending reports whether a round has yet to decide on a version of a key.
func (l *Log) HasPending(k disk.Key) (has bool, err error) {
	err = l.withPending(func(x *pendingIndex) {
		f := x.folders[k.Folder()]
		has = f != nil && f.keys[k.Name]
	})
	return has, err
}

// PendingIn returns what a listing of a folder that starts after the call may lack. The versions must not be changed.
func (l *Log) PendingIn(id disk.Folder) (versions []PendingVersion, subfolders []string, err error) {
	err = l.withPending(func(x *pendingIndex) {
		if f := x.folders[id]; f != nil {
			versions, subfolders = f.versions, slices.Collect(maps.Keys(f.subfolders))
		}
	})
	return versions, subfolders, err
}

// PendingOf returns what a walk of a class's folders that starts after the call may lack.
func (l *Log) PendingOf(class string) (versions []disk.Version, err error) {
	err = l.withPending(func(x *pendingIndex) {
		for v := range x.values {
			if v.Class == class {
				versions = append(versions, v)
			}
		}
	})
	return versions, err
}

// HasPendingUnder reports whether a folder, or one below it, has a pending version.
func (l *Log) HasPendingUnder(id disk.Folder) (has bool, err error) {
	err = l.withPending(func(x *pendingIndex) { has = x.folders[id] != nil })
	return has, err
}
