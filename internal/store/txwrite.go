package store

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/keys"
)

// Apply adds all of some operations or none, and judges their conditions at once. It returns their
// versions, which have no time unless they are those of checks.
func (t *Tx) Apply(ctx context.Context, ops []Op) (versions []disk.Version, err error) {
	if !t.writable {
		return nil, ErrReadOnly
	}
	count := len(t.ops)
	var replaced []*override // each has no written version if there was none
	write := func(o *override) {
		old := t.override(o.key)
		if old == nil {
			old = &override{key: o.key}
		}
		replaced = append(replaced, old)
		t.setOverride(o)
	}
	versions = make([]disk.Version, len(ops))
	err = t.Read(ctx, func() error {
		return t.store.WhileOpen(ctx, func() (err error) {
			for i := 0; i < len(ops) && err == nil; i++ {
				versions[i], err = t.add(ctx, ops[i], write)
			}
			return err
		})
	})
	if err == nil {
		return versions, nil
	}
	for _, old := range slices.Backward(replaced) {
		t.setOverride(old)
		if old.written.Ext == "" {
			t.overlay.Delete(overlayKey(old.key))
		}
	}
	t.ops = t.ops[:count]
	return nil, err
}

// Wrote reports whether the transaction has written a key.
func (t *Tx) Wrote(k disk.Key) bool { return t.writable && t.override(k) != nil }

// LastOp returns the number of the operation that gave a key, which it has written, its state.
func (t *Tx) LastOp(k disk.Key) int { return t.override(k).op }

// Written returns the last committed version of each key that it has written.
func (t *Tx) Written(versions []disk.Version) (written []disk.Version) {
	seen := map[disk.Key]bool{}
	for i, v := range slices.Backward(versions) {
		if t.ops[i].Kind == OpCheck || seen[v.Key] {
			continue
		}
		seen[v.Key], seen[t.ops[i].Key] = true, true
		if v.Ext != "" {
			written = append(written, v)
		}
	}
	slices.Reverse(written)
	return written
}

// Len returns the number of operations.
func (t *Tx) Len() int { return len(t.ops) }

func (t *Tx) add(ctx context.Context, op Op, write func(*override)) (current disk.Version, err error) {
	if len(op.Expect) > 0 || op.Kind == OpRename || op.Kind == OpCheck {
		if current, err = t.version(ctx, op.Key); err != nil {
			return current, err
		}
	}
	for _, c := range op.Expect {
		if err := t.judge(current, c); err != nil {
			return current, err
		}
	}
	op.respectsLock, op.Expect = op.conditional(), nil
	result := &override{key: op.Key, written: disk.Version{Key: op.Key, Ext: keys.Deleted}, op: len(t.ops)}
	switch op.Kind {
	case OpCheck:
		t.ops = append(t.ops, op)
		return current, nil
	case OpStore:
		result.written.Ext, result.written.TTL = op.value.Ext, op.TTL
	case OpRename:
		if result, err = t.move(ctx, current, op.To); err != nil {
			return current, err
		}
		write(&override{key: op.Key, written: disk.Version{Key: op.Key, Ext: keys.Moved}, op: len(t.ops), movedTo: op.To.Name})
	case OpDelete:
	}
	write(result)
	t.ops = append(t.ops, op)
	return result.written, nil
}

// judge fails with a [ConflictError] unless a condition holds for the version that the transaction sees.
func (t *Tx) judge(current disk.Version, c Condition) error {
	switch own := t.override(current.Key) != nil; {
	case !current.Live() && c.Absent && !c.Own, current.Live() && own && c.Own:
		return nil
	case !current.Live() || own || c.Absent || c.Time != current.Time:
		return &ConflictError{Current: current}
	}
	if err := t.store.checkEdit(current, c); err != nil {
		return err
	}
	t.assume(assumption{Version: current, read: true, edited: c.Edited})
	return nil
}

// move returns the override for the new key of a rename.
func (t *Tx) move(ctx context.Context, from disk.Version, to disk.Key) (*override, error) {
	target, err := t.version(ctx, to)
	switch {
	case err != nil:
		return nil, err
	case !from.Live():
		return nil, &NotFoundError{Class: from.Class, Key: from.Name}
	case target.Live():
		return nil, &ConflictError{Current: target}
	}
	moved := &override{key: to, written: disk.Version{Key: to, Ext: from.Ext, TTL: from.TTL}, op: -1, source: from.Key}
	if own := t.override(from.Key); own != nil {
		moved.op, moved.source = own.op, own.source
	}
	return moved, nil
}

// commit logs the operations, if what the attempt has read still holds. It returns their versions.
func (t *Tx) commit(ctx context.Context) (versions []disk.Version, err error) {
	if !slices.ContainsFunc(t.ops, func(op Op) bool { return op.Kind != OpCheck }) {
		return nil, t.checkSameStore() // the reads were all of one moment
	}
	for i := range t.ops {
		op := &t.ops[i]
		for _, k := range op.keys() {
			if at, read := t.assumedAt[k]; read && op.Kind != OpCheck {
				op.respectsLock = op.respectsLock || t.assumed[at].read || !t.assumed[at].Live()
			}
		}
	}
	recheck := func() error {
		return cmp.Or(t.store.WhileOpen(ctx, func() error { return t.checkSearched(ctx) }), t.runRechecks(ctx))
	}
	for tries := 1; ; tries++ {
		if err := t.Read(ctx, recheck); err != nil {
			return nil, err
		}
		versions, err = t.store.CommitWithRoom(ctx, slices.Clone(t.ops), Writer{Held: t.Held, tx: t})
		if errors.Is(err, errUnjudged) && tries < attemptsBeforeLease {
			continue
		}
		if errors.Is(err, errUnjudged) || errors.Is(err, errOutdated) {
			t.outdate(disk.Key{})
		}
		return versions, err
	}
}
