package reliability

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"strings"

	"github.com/fsjournal/fsjournal/persist"
)

// id is a class, a slash and a key.
type id string

func (i id) split() (class, key string) {
	class, key, _ = strings.Cut(string(i), "/")
	return class, key
}

func idOf(v persist.Version) id { return id(v.Class + "/" + v.Key) }

// state is what a store holds. It is never changed in place.
type state map[id]label

type verb string

const (
	store  verb = "store"
	stream verb = "stream" // a store from a reader
	create verb = "create" // a store if absent
	swap   verb = "swap"   // a store if the key still holds Old
	update verb = "update"
	remove verb = "delete"
	rename verb = "rename"
	purge  verb = "purge"

	storeTree  verb = "store tree" // of the keys x and sub/y
	moveTree   verb = "rename tree"
	removeTree verb = "delete tree"
)

// change is one step of a write.
type change struct {
	Verb  verb
	ID    id
	Value label `json:",omitempty"`
	Old   label `json:",omitempty"`
	To    id    `json:",omitempty"`

	Deferred bool `json:",omitempty"`

	version persist.Version // the one that held Old
}

// write is changes that happen together or not at all.
type write []change

// result is how a write ends, if no fault is in its way.
type result string

const (
	done     result = "done"
	conflict result = "conflict"
	notFound result = "not found"
)

// resultOf returns err again if it is a failure, rather than a refusal.
func resultOf(err error) (result, error) {
	switch {
	case err == nil:
		return done, nil
	case errors.Is(err, persist.ErrConflict):
		return conflict, nil
	case errors.Is(err, persist.ErrNotFound):
		return notFound, nil
	}
	return "", err
}

// updated is what an update makes of the old value.
func (c change) updated(old label) label {
	return sized(fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(old+c.Value))), c.Value.size())
}

// apply is the specification of a write.
func (w write) apply(before state) (state, result) {
	s := maps.Clone(before)
	for _, c := range w {
		old, exists := s[c.ID]
		switch {
		case !exists && (c.Verb == remove && len(w) == 1 || c.Verb == rename):
			return before, notFound
		case c.Verb == create && exists, c.Verb == swap && old != c.Old, c.Verb == rename && s[c.To] != "":
			return before, conflict
		}
		switch c.Verb {
		case store, stream, create, swap:
			s[c.ID] = c.Value
		case update:
			s[c.ID] = c.updated(old)
		case rename:
			s[c.To] = old
			delete(s, c.ID)
		case remove, purge:
			delete(s, c.ID)
		case storeTree, moveTree, removeTree:
			return c.onTree(before).apply(before)
		}
	}
	return s, done
}

// onTree returns the changes to single keys that a change to a folder amounts to.
func (c change) onTree(s state) (w write) {
	for key := range s {
		if rest, inside := strings.CutPrefix(string(key), string(c.ID)+"/"); inside && c.Verb == moveTree {
			w = append(w, move(key, c.To+"/"+id(rest)))
		} else if inside {
			w = append(w, del(key))
		}
	}
	if c.Verb == storeTree {
		w = append(w, change{Verb: store, ID: c.ID + "/x", Value: c.Value}, change{Verb: store, ID: c.ID + "/sub/y", Value: c.Value})
	}
	return w
}

// perform makes the write: a single change through its own method, and more
// through a batch.
func (w write) perform(ctx context.Context, db *persist.DB) (err error) {
	var batch persist.Batch
	for _, c := range w {
		class, key := c.ID.split()
		_, to := c.To.split()
		switch c.Verb {
		case store, stream, create, swap:
			if value, opts := c.arguments(); len(w) > 1 {
				batch.Store(class, key, value, opts...)
			} else {
				_, err = db.Store(ctx, class, key, value, opts...)
			}
		case remove:
			if len(w) > 1 {
				batch.Delete(class, key, c.options()...)
			} else {
				_, err = db.Delete(ctx, class, key, c.options()...)
			}
		case rename:
			if len(w) > 1 {
				batch.Rename(class, key, to, c.options()...)
			} else {
				_, err = db.Rename(ctx, class, key, to, c.options()...)
			}
		case update:
			_, err = db.Update(ctx, class, key, func(o persist.Object) (any, error) { return c.updated(labelIn(o)).value(), nil }, c.options()...)
		case purge:
			err = db.Purge(ctx, class, key)
		case storeTree:
			err = db.StoreTree(ctx, class, key, map[string]any{"x": c.Value.value(), "sub": map[string]any{"y": c.Value.value()}})
		case moveTree:
			_, err = db.RenameTree(ctx, class, key, to)
		case removeTree:
			_, err = db.DeleteTree(ctx, class, key)
		}
	}
	if len(w) > 1 {
		_, err = db.Commit(ctx, &batch)
	}
	return err
}

func (c change) options() []persist.WriteOption {
	if c.Deferred {
		return []persist.WriteOption{persist.Deferred()}
	}
	return nil
}

func (c change) arguments() (value any, opts []persist.WriteOption) {
	opts = c.options()
	switch c.Verb {
	case stream:
		return strings.NewReader(c.Value.value()), opts
	case create:
		opts = append(opts, persist.IfAbsent())
	case swap:
		opts = append(opts, persist.IfVersion(c.version))
	default:
	}
	return c.Value.value(), opts
}

// labelIn returns no label for a key that is absent.
func labelIn(o persist.Object) label {
	if !o.Exists() {
		return ""
	}
	return labelOf(o.Data)
}
