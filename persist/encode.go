package persist

import (
	"cmp"
	"errors"
	"reflect"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/keys"
)

// typedValue is a value that must come back as a given type, such as a table's row.
type typedValue struct {
	value any
	into  reflect.Type
	old   codec.Encoded // what it replaces, whose members stay if the type lacks them; may be zero
}

// keepUnknown adds the old members to a row's encoding. They can stay only in their own format.
func (row typedValue) keepUnknown(value codec.Encoded, choice codec.Choice) (codec.Encoded, error) {
	kept, err := codec.KeepUnknown(row.old, value, row.into)
	if err == nil || choice.Ext != "" || value.Ext == row.old.Ext {
		return kept, err
	}
	choice.Ext = row.old.Ext
	if value, err = codec.Encode(row.value, choice); err != nil {
		return value, err
	}
	return row.keepUnknown(value, choice)
}

// encode validates a request and encodes its value.
func (r request) encode(op *store.Op, preferJSON bool) (err error) {
	if r.key == "" && r.kind == store.OpStore && len(r.expect) == 0 {
		r.key = keys.Generate()
	}
	op.Kind, op.UseReserve, op.Deferred, op.Speculative = r.kind, r.useReserve, r.deferred, r.speculative
	for _, v := range r.expect {
		op.Expect = append(op.Expect, v.condition())
	}
	if op.Key, err = validKey(r.class, r.key); err != nil {
		return err
	}
	if r.movedTo != nil {
		op.To.Name = *r.movedTo
	}
	op.KeepTTL = r.keep != nil && r.ttl == nil
	if r.ttl != nil {
		op.TTL = *r.ttl
		if op.TTL < 0 || r.kind != store.OpStore {
			return store.KeyError(op.Key, errors.New("only a store takes a TTL, and it must not be negative"))
		}
	}
	choice := codec.Choice{JSON: preferJSON}
	if r.keep != nil {
		choice.Keep, choice.Old = r.keep.Ext, r.keep.Data
	}
	if r.ext != nil {
		choice.Ext = *r.ext
		if r.kind != store.OpStore {
			return &keys.Error{Part: "extension", Value: choice.Ext, Reason: "only a store takes one"}
		}
		if err := keys.CheckExt(choice.Ext); err != nil {
			return err
		}
	}
	switch r.kind {
	case store.OpStore:
		row, isRow := r.value.(typedValue)
		if isRow {
			r.value, choice.Into = row.value, row.into
		}
		if v, ok := r.value.(Object); ok {
			if !v.Exists() {
				return &NotFoundError{Class: v.Class, Key: v.Key}
			}
			r.value, choice.Ext = v.Data, cmp.Or(choice.Ext, v.Ext)
			if err := keys.CheckExt(choice.Ext); err != nil {
				return err
			}
		}
		value, err := codec.Encode(r.value, choice)
		if err == nil && row.old.Ext != "" {
			value, err = row.keepUnknown(value, choice)
		}
		if err != nil {
			return store.KeyError(op.Key, err)
		}
		op.SetValue(value)
	case store.OpRename:
		op.To, err = validKey(r.class, r.to)
	case store.OpDelete, store.OpCheck:
	}
	return err
}
