// Package lease lets a transaction that keeps losing hold off the writers of what it reads.
//
// A lease is a small file that names keys and prefixes by their hashes, so it gives no key away.
// It holds off every writer but the holders of older leases, so the oldest always gets through.
// It ends when it is released, when its process dies, or when its time is up. Its holder still
// validates what it has read, and only overlooks an expiry while the lease is in force.
package lease

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/petermattis/goid"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

const folder = "leases"

// Lease is the content of a lease's file, and what this process knows of it.
type Lease struct {
	Rank     uint64        `json:"rank"` // the lower, the older
	Duration time.Duration `json:"nanoseconds"`
	// Since is the store's time when it was taken. For its holder, the keys that expire later are live.
	Since int64 `json:"since"`
	Scope

	name      string
	ends      time.Time // counted from when this process first saw it
	goroutine int64     // of its holder, if that uses this table
	bypassed  bool      // that goroutine has written in its scope, and not through the transaction
}

// Table is one handle's knowledge of a store's leases.
type Table struct {
	dir *disk.Dir

	mu     sync.Mutex
	seen   uint64 // the shared page's count of changes, when the folder was last listed
	leases map[string]*Lease
}

// NewTable returns the table of a store that is open for writing.
func NewTable(d *disk.Dir) *Table { return &Table{dir: d, leases: map[string]*Lease{}} }

func (t *Table) path(name string) string { return vfs.Join(t.dir.Meta(folder), name) }

// Take returns a new lease. If earlier is not nil, it takes over that one's rank, and releases it
// without a gap. Only writes that are logged after the call are held off.
func (t *Table) Take(scope Scope, since int64, d time.Duration, earlier *Lease) (*Lease, error) {
	l := &Lease{Duration: d, Since: since, Scope: scope, name: t.dir.TempName(), ends: time.Now().Add(d), goroutine: goid.Get()}
	l.Rank = t.dir.LeaseChanges()<<16 | rand.Uint64N(1<<16)
	if earlier != nil {
		l.Rank = earlier.Rank
	}
	t.mu.Lock()
	err := t.write(l)
	if err == nil {
		t.leases[l.name] = l
		t.dir.NoteLeaseChange()
	}
	t.mu.Unlock()
	if err != nil {
		return nil, err
	}
	t.Release(earlier)
	return l, nil
}

func (t *Table) write(l *Lease) error {
	d := t.dir
	data, err := json.Marshal(l)
	if err := cmp.Or(err, vfs.Ignore(d.FS.Mkdir(d.Meta(folder), d.Perm), fs.ErrExist)); err != nil {
		return err
	}
	f, err := d.FS.Create(t.path(l.name), d.Perm)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(data, 0)
	if err := errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, d.FS.Remove(t.path(l.name)))
	}
	return nil
}

// Release ends a lease, which may be nil.
func (t *Table) Release(l *Lease) {
	if l != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.remove(l)
	}
}

func (t *Table) remove(l *Lease) {
	l.ends = time.Time{}
	if t.dir.FS.Remove(t.path(l.name)) == nil { // otherwise its time will run out for everyone
		t.dir.NoteLeaseChange()
	}
}

// Bypassed reports whether the holder's own goroutine has written in a lease's scope.
func (t *Table) Bypassed(l *Lease) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return l != nil && l.bypassed
}

// InForce reports whether a lease, which may be nil, has held off all writers since it was taken.
func (t *Table) InForce(l *Lease) bool {
	if l == nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return !l.bypassed && time.Now().Before(l.ends)
}

// Any reports whether there may be a lease. It makes no system call while there is none.
func (t *Table) Any() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refresh()
	return len(t.leases) > 0
}

// Blocks reports whether a lease holds off a write of k. own is the writer's lease, or nil.
func (t *Table) Blocks(k disk.Key, own *Lease) bool {
	return t.blocks(k, func(l *Lease) bool { return own == nil || l.Rank < own.Rank })
}

// KeepsLive reports whether the holder of another lease than own may take an expired key for live.
// That holds off every write that depends on the expiry.
func (t *Table) KeepsLive(k disk.Key, deadline int64, own *Lease) bool {
	return t.blocks(k, func(l *Lease) bool { return l.Since < deadline && (own == nil || l.name != own.name) })
}

func (t *Table) blocks(k disk.Key, counts func(*Lease) bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refresh()
	for _, l := range t.leases {
		if !counts(l) || !l.Covers(k) {
			continue
		}
		switch dead, _ := t.dir.Orphaned(l.name); { // in doubt, its time will run out
		case dead || time.Now().After(l.ends):
			t.remove(l)
		case l.goroutine == goid.Get():
			l.bypassed = true // it would be waiting for itself
		default:
			return true
		}
	}
	return false
}

// refresh lists the leases if they have changed. One that cannot be read holds nobody off.
func (t *Table) refresh() {
	changes := t.dir.LeaseChanges()
	if changes == t.seen {
		return
	}
	var names []string
	_ = t.dir.FS.List(t.dir.Meta(folder), func(name string, _ vfs.Kind) {
		if disk.IsTemp(name) {
			names = append(names, name)
		}
	})
	leases := make(map[string]*Lease, len(names))
	for _, name := range names {
		if known := t.leases[name]; known != nil {
			leases[name] = known
		} else if l := t.read(name); l != nil {
			leases[name] = l
		}
	}
	t.seen, t.leases = changes, leases
}

func (t *Table) read(name string) *Lease {
	l := &Lease{name: name}
	if dead, _ := t.dir.Orphaned(name); dead {
		t.remove(l)
		return nil
	}
	data, err := vfs.ReadFile(t.dir.FS, t.path(name))
	if err != nil || json.Unmarshal(data, l) != nil {
		return nil // it is being written, and the count will rise again
	}
	l.ends = time.Now().Add(l.Duration)
	return l
}
