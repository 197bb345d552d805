package persist

import (
	"cmp"
	"reflect"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/keys"
)

type opKind uint8

const (
	opStore opKind = iota
	opDelete
	opRename
	opCheck
)

// operation is a request that has been found valid.
type operation struct {
	kind        opKind
	key, to     disk.Key
	expect      []Version
	evenExpired bool // delete the key though it has expired

	value  content      // of a store, or what a rename moves
	marker content      // the tombstone of a delete or a rename
	source disk.Version // where a rename's value came from, unless from this batch
}

// content is what a new file holds, and the file once it is made.
type content struct {
	codec.Encoded
	folder disk.Folder
	draft  *disk.Draft // for a small value, which also goes into the log
	temp   string      // for a large one
}

func (c *content) made() bool { return c.draft != nil || c.temp != "" }

// typedValue is a value that must come back as a given type, such as a table's row.
type typedValue struct {
	value any
	into  reflect.Type
}

func typed[T any](value T) typedValue { return typedValue{value, reflect.TypeFor[T]()} }

func (op *operation) from(r request, preferJSON bool) (err error) {
	if r.key == "" && r.kind == opStore && len(r.expect) == 0 {
		r.key = keys.Generate()
	}
	op.kind, op.expect = r.kind, r.expect
	if op.key, err = validKey(r.class, r.key); err != nil {
		return err
	}
	choice := codec.Choice{JSON: preferJSON}
	if r.keep != nil {
		choice.Keep, choice.Old = r.keep.Ext, r.keep.Data
	}
	if r.ext != nil {
		choice.Ext = *r.ext
		if r.kind != opStore {
			return &keys.Error{Part: "extension", Value: choice.Ext, Reason: "only a store takes one"}
		}
		if err := keys.CheckExt(choice.Ext); err != nil {
			return err
		}
	}
	switch r.kind {
	case opStore:
		if v, ok := r.value.(typedValue); ok {
			r.value, choice.Into = v.value, v.into
		}
		switch v := r.value.(type) {
		case *batchStream:
			if err := v.rewind(); err != nil {
				return keyError(op.key, err)
			}
		case Object:
			if !v.Exists() {
				return &NotFoundError{Class: v.Class, Key: v.Key}
			}
			r.value, choice.Ext = v.Data, cmp.Or(choice.Ext, v.Ext)
			if err := keys.CheckExt(choice.Ext); err != nil {
				return err
			}
		}
		if op.value.Encoded, err = codec.Encode(r.value, choice); err != nil {
			return keyError(op.key, err)
		}
	case opDelete:
		op.marker.Ext = keys.Deleted
	case opRename:
		op.to, err = validKey(r.class, r.to)
		op.marker.Encoded = codec.Encoded{Ext: keys.Moved, Data: []byte(op.to.Name)}
	case opCheck:
	}
	return err
}

// conditional reports whether the operation must respect its keys' locks.
func (op *operation) conditional() bool { return len(op.expect) > 0 || op.kind == opRename }

// keys returns the keys that the operation reads or writes.
func (op *operation) keys() []disk.Key {
	if op.kind == opRename {
		return []disk.Key{op.key, op.to}
	}
	return []disk.Key{op.key}
}
