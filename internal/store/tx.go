package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/lease"
	"github.com/fsjournal/fsjournal/internal/retention"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Tx is one attempt at a transaction, or a view. Only one goroutine may use it.
//
// An attempt reads the newest state. After each read, and under the append lock, it checks that nothing
// it has read has changed, so it never sees two moments and needs no old version. A view instead
// notes the versions that are added after it began, and reads past them, while GC keeps the older ones.
type Tx struct {
	store    *Store
	tail     *catalog.Tail // nil once it has ended
	now      int64         // by which keys have expired
	policies []classPolicy
	writable bool
	holdsGC  bool  // of a view: GC keeps what it can see
	err      error // why it cannot go on; errOutdated calls for another attempt

	overlay    btree.Map[string, *override] // by overlayKey
	overridden []disk.Key                   // each time that an override was made or changed

	// The rest is for an attempt.
	assumed       []assumption
	assumedAt     map[disk.Key]int
	predicates    map[keyPrefix][]Predicate
	prefixLengths []int // of those, sorted
	rechecks      []func(context.Context) (bool, error)
	searched      []*searchedRange
	began         time.Time
	// These are the first deadlines of the keys that it has read, outside and inside its lease.
	deadline, leasedDeadline int64

	lostOn disk.Key // the key whose change outdated it, if known
	locked disk.Key // the key that an Update holds
	lease  *lease.Lease
	ops    []Op

	// These are for the commit, and the caller may set them.
	Held Locks
	// Each of Planned is told the operations' versions under the append lock, just before they are
	// logged. If that fails, it is called again with nil.
	Planned []func([]disk.Version)
}

// override is how a key differs, for a transaction, from its newest version in the catalog.
type override struct {
	key   disk.Key
	later []disk.Version // of a view: those that were added after it began

	// An attempt has written the key. The value is that of ops[op] or, if that is -1, the stored one of source.
	written disk.Version // has no time
	op      int
	source  disk.Key
	movedTo string
}

func overlayKey(k disk.Key) string { return k.Class + "\x00" + k.Name }

func (t *Tx) override(k disk.Key) *override {
	if t.overlay.Len() == 0 {
		return nil
	}
	o, _ := t.overlay.Get(overlayKey(k))
	return o
}

func (t *Tx) setOverride(o *override) {
	t.overlay.Set(overlayKey(o.key), o)
	t.overridden = append(t.overridden, o.key)
}

// Overridden lists the keys that the transaction may see otherwise than the store does now. A key is
// added again each time that this changes.
func (t *Tx) Overridden() []disk.Key { return t.overridden }

func (s *Store) begin(ctx context.Context, writable bool) (t *Tx, err error) {
	t = &Tx{store: s, writable: writable, began: time.Now()}
	t.deadline, t.leasedDeadline = retention.Never, retention.Never
	err = s.WhileOpen(ctx, func() (err error) {
		t.tail, err = s.Catalog.NewTail()
		return err
	})
	t.now = s.Now()
	return t, err
}

func (t *Tx) end() {
	t.tail.Close()
	t.tail = nil
}

var errTxDone = errors.New("the transaction is used after its function has returned")

// Read calls read, which must record what it depends on, and then checks that all reads so far
// are of one moment.
func (t *Tx) Read(ctx context.Context, read func() error) error {
	if t.tail == nil {
		return errTxDone
	}
	// Changes that come before the read must not count against it.
	if err := cmp.Or(t.store.WhileOpen(ctx, t.store.Catalog.Follow), t.catchUp(ctx)); err != nil {
		return err
	}
	err := read()
	// The read may have found files gone that only later records explain.
	return cmp.Or(t.store.WhileOpen(ctx, t.store.Catalog.Follow), t.catchUp(ctx), err)
}

// Get returns a key's value, or a [NotFoundError]. If the value cannot be read, it still has its version.
func (t *Tx) Get(ctx context.Context, k disk.Key) (value Value, err error) {
	err = t.Read(ctx, func() (err error) {
		o := t.override(k)
		switch {
		case o == nil || !t.writable:
			value, err = t.getStored(ctx, k)
			return err
		case !o.written.Live():
			return &NotFoundError{Class: k.Class, Key: k.Name, MovedTo: o.movedTo}
		case o.op < 0:
			value, err = t.getStored(ctx, o.source)
		default:
			value.Data, err = t.ops[o.op].data()
		}
		value.Version, value.Edited = o.written, 0
		return err
	})
	return value, err
}

// data returns a copy of a store's value. A stream is kept in memory from then on.
func (op *Op) data() ([]byte, error) {
	if err := op.rewind(); err != nil {
		return nil, err
	}
	if op.value.Stream != nil {
		data, err := io.ReadAll(op.value.Stream)
		if err != nil {
			op.value.Stream = io.MultiReader(bytes.NewReader(data), op.value.Stream)
			return nil, KeyError(op.Key, err)
		}
		op.value.Data, op.value.Stream = data, nil
	}
	return bytes.Clone(op.value.Data), nil
}

// getStored is Get without the transaction's own writes.
func (t *Tx) getStored(ctx context.Context, k disk.Key) (value Value, err error) {
	s := t.store
	err = s.WhileOpen(ctx, func() error {
		for {
			found, live, err := t.find(ctx, k)
			if err != nil {
				return err
			} else if !live {
				t.assume(assumption{Version: disk.Version{Key: k}})
				return s.notFound(found.Version)
			}
			var file *vfs.Info
			value.Version = found.Version
			if k == t.locked { // the cache may not have heard of an edit yet
				file = new(vfs.Info)
				value.Data, *file, err = s.Catalog.ReadFile(found.Version)
				value.Edited = s.Dir.EditedAt(found.Version, *file)
			} else {
				value.Content, err = s.Catalog.Value(found)
			}
			if !errors.Is(err, fs.ErrNotExist) {
				t.assume(assumption{Version: found.Version, read: err == nil, edited: value.Edited, file: file})
				return err
			}
			if err := ctx.Err(); err != nil {
				return err
			}
		}
	})
	return value, err
}

// find returns the stored version that the transaction sees, and whether that is a value.
func (t *Tx) find(ctx context.Context, k disk.Key) (catalog.Found, bool, error) {
	var found [1]catalog.Found
	err := t.store.Catalog.Lookup(ctx, new(catalog.View), []disk.Key{k}, found[:])
	if err == nil && !t.writable {
		found[0], err = t.skipLater(ctx, found[0])
	}
	if err != nil {
		return found[0], false, err
	}
	policy, err := t.policy(k.Class)
	return found[0], policy.Live(found[0].Version, t.clock), err
}

func (t *Tx) clock() int64 { return t.now }

// policy returns a class's policy as the transaction first found it, so that no key expires between two reads.
func (t *Tx) policy(class string) (retention.Policy, error) {
	i, known := slices.BinarySearchFunc(t.policies, class, func(p classPolicy, class string) int { return cmp.Compare(p.class, class) })
	if !known {
		p, err := t.store.Settings.Of(class)
		if err != nil {
			return p, err
		}
		t.policies = slices.Insert(t.policies, i, classPolicy{class, p.Fixed()})
	}
	return t.policies[i].Policy, nil
}

type classPolicy struct {
	class string
	retention.Policy
}

// skipLater goes back from a key's newest version to the one that was newest when the view began.
func (t *Tx) skipLater(ctx context.Context, newest catalog.Found) (catalog.Found, error) {
	if err := t.catchUp(ctx); err != nil {
		return newest, err
	}
	o := t.override(newest.Key)
	if o == nil {
		return newest, nil
	}
	versions, err := t.store.Catalog.Versions(ctx, newest.Key)
	if err := cmp.Or(err, t.catchUp(ctx)); err != nil {
		return newest, err
	}
	for _, v := range slices.Backward(versions) {
		if _, later := slices.BinarySearchFunc(o.later, v, compareVersions); later {
			continue
		}
		// The catalog may have dropped a collected tombstone before the values that it hid.
		if _, err := t.store.Catalog.Stat(v); !errors.Is(err, fs.ErrNotExist) {
			return catalog.Found{Version: v}, err
		}
	}
	if !t.holdsGC { // GC removes the oldest first, so it could not have left a wrong one above
		return newest, KeyError(newest.Key, fmt.Errorf("%w: the store got its first writer after the view began", ErrCollected))
	}
	return catalog.Found{Version: disk.Version{Key: newest.Key}}, nil
}

func compareVersions(a, b disk.Version) int {
	return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Ext, b.Ext))
}

// addLater notes a version that a view must not see.
func (t *Tx) addLater(v disk.Version) {
	o := t.override(v.Key)
	if o == nil {
		o = &override{key: v.Key}
		t.setOverride(o)
	}
	i, _ := slices.BinarySearchFunc(o.later, v, compareVersions)
	o.later = slices.Insert(o.later, i, v)
}

// Version returns the version that the transaction sees, which has no Ext if the key has no value.
func (t *Tx) Version(ctx context.Context, k disk.Key) (v disk.Version, err error) {
	err = t.Read(ctx, func() error {
		return t.store.WhileOpen(ctx, func() (err error) {
			v, err = t.version(ctx, k)
			return err
		})
	})
	return v, err
}

func (t *Tx) version(ctx context.Context, k disk.Key) (disk.Version, error) {
	v := disk.Version{Key: k}
	if o := t.override(k); o != nil && t.writable {
		if o.written.Live() {
			v = o.written
		}
		return v, nil
	}
	found, live, err := t.find(ctx, k)
	if live {
		v = found.Version
	}
	if err == nil {
		t.assume(assumption{Version: v})
	}
	return v, err
}
