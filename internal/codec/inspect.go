package codec

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5"
)

// maxDepth bounds nesting. The libraries recurse, and a stack overflow cannot be recovered from.
const maxDepth = 1000

var (
	timeType      = reflect.TypeFor[time.Time]()
	textMarshaler = reflect.TypeFor[encoding.TextMarshaler]()
	ownMsgpack    = []reflect.Type{reflect.TypeFor[msgpack.CustomEncoder](), reflect.TypeFor[msgpack.Marshaler]()}
	marshalers    = map[string][]reflect.Type{
		JSON:    {reflect.TypeFor[json.Marshaler](), textMarshaler},
		Msgpack: append([]reflect.Type{reflect.TypeFor[encoding.BinaryMarshaler](), textMarshaler}, ownMsgpack...),
	}
)

func implementsAny(t reflect.Type, interfaces []reflect.Type) bool {
	return slices.ContainsFunc(interfaces, t.Implements)
}

// traits is what a type means to one format.
type traits struct {
	marshals, pointerMarshals bool  // it encodes itself
	fields                    []int // those that are written
	opaque                    bool  // it has fields, but none that is exported
	eclipsed                  bool  // an embedded time's methods would stand for all of it
	plain                     bool  // no value of it can go wrong
}

type typeInFormat struct {
	t   reflect.Type
	ext string
}

var traitsCache sync.Map // typeInFormat → *traits

func traitsOf(t reflect.Type, ext string) *traits {
	if known, ok := traitsCache.Load(typeInFormat{t, ext}); ok {
		return known.(*traits)
	}
	tr := &traits{marshals: implementsAny(t, marshalers[ext]), pointerMarshals: implementsAny(reflect.PointerTo(t), marshalers[ext])}
	kind := t.Kind()
	tr.plain = reflect.Bool <= kind && kind <= reflect.Uint64 || kind == reflect.Float32 || kind == reflect.Float64 ||
		kind == reflect.String && ext == Msgpack || t.PkgPath() == "sync"
	if kind == reflect.Struct {
		tr.studyFields(t, ext)
	}
	traitsCache.Store(typeInFormat{t, ext}, tr)
	return tr
}

func (tr *traits) studyFields(t reflect.Type, ext string) {
	tr.opaque = t.NumField() > 0
	for field := range t.Fields() {
		inner := field.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		embedded := field.Anonymous && inner.Kind() == reflect.Struct
		if !field.IsExported() && !embedded {
			continue
		}
		tr.opaque = false
		tag := field.Tag.Get(ext)
		if tag == "" {
			tag = field.Tag.Get(JSON)
		}
		if tag != "-" {
			tr.fields = append(tr.fields, field.Index[0])
		}
	}
	tr.eclipsed = embedsTime(t) && (ext == JSON || !implementsAny(reflect.PointerTo(t), ownMsgpack))
}

// embedsTime reports whether t gets the methods of a time that is not all of it.
func embedsTime(t reflect.Type) bool {
	field, ok := t.FieldByName("Time")
	if !ok || !field.Anonymous || field.Type != timeType && field.Type != reflect.PointerTo(timeType) {
		return false
	}
	for _, i := range field.Index {
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		if t.NumField() > 1 {
			return true
		}
		t = t.Field(i).Type
	}
	return false
}

// inspect refuses a value that the format's library would store in part, or crash on.
func inspect(v reflect.Value, ext string) error {
	top := v
	for top.Kind() == reflect.Pointer && !top.IsNil() && top.Type().Elem().Kind() == reflect.Struct {
		top = top.Elem()
	}
	// Text can be read with cat, so it is better than the same in a wrapper.
	if pointer := reflect.PointerTo(top.Type()); ext == Msgpack && top.Type() != timeType && traitsOf(top.Type(), ext).opaque &&
		pointer.Implements(textMarshaler) && !implementsAny(pointer, ownMsgpack) {
		return refuse(v.Interface(), "it has no exported fields")
	}
	if err := walk(v, ext, 0); err != nil {
		err.Part = v.Type().String() + err.Part
		return err
	}
	return nil
}

func walk(v reflect.Value, ext string, depth int) *UnserializableError {
	fault := func(reason string) *UnserializableError { return &UnserializableError{Reason: reason} }
	if depth > maxDepth {
		return fault(tooDeep)
	}
	tr := traitsOf(v.Type(), ext)
	switch kind := v.Kind(); {
	case tr.plain:
	case kind == reflect.Pointer || kind == reflect.Interface:
		if !v.IsNil() {
			return walk(v.Elem(), ext, depth+1)
		}
	case tr.eclipsed:
		return fault("it embeds time.Time, which would hide its other fields; give that field a name")
	case tr.marshals || tr.pointerMarshals && v.CanAddr():
	case tr.opaque:
		return fault("it has no exported fields")
	case kind == reflect.String:
		if !utf8.ValidString(v.String()) {
			return fault("JSON cannot hold text that is not UTF-8")
		}
	case kind == reflect.Struct:
		for _, i := range tr.fields {
			if err := walk(v.Field(i), ext, depth+1); err != nil {
				return err.within("." + v.Type().Field(i).Name)
			}
		}
	case kind == reflect.Slice || kind == reflect.Array:
		for i, plain := 0, traitsOf(v.Type().Elem(), ext).plain; i < v.Len() && !plain; i++ {
			if err := walk(v.Index(i), ext, depth+1); err != nil {
				return err.within(fmt.Sprintf("[%d]", i))
			}
		}
	case kind == reflect.Map:
		for key, value := range v.Seq2() {
			if err := cmp.Or(walk(key, ext, depth+1), walk(value, ext, depth+1)); err != nil {
				return err.within(fmt.Sprintf("[%.40q]", keyText(key)))
			}
		}
	default:
		return fault("a " + kind.String() + " has no stored form")
	}
	return nil
}

func keyText(key reflect.Value) string {
	if key.CanInt() || key.CanUint() {
		return fmt.Sprint(key)
	}
	return key.String()
}

const tooDeep = "it refers to itself, or is nested over 1000 deep"

func (e *UnserializableError) within(part string) *UnserializableError {
	if e.Reason != tooDeep {
		e.Part = part + e.Part
	}
	return e
}
