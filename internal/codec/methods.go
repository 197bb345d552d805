package codec

import (
	"encoding"
	"encoding/gob"
	"encoding/json"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"
)

// methods is a set of the ways in which a type can encode or decode itself.
type methods uint8

const (
	byMsgpack methods = 1 << iota
	byText
	byBinary
	byGob
	byJSON
)

// has reports whether m includes any of others.
func (m methods) has(others methods) bool { return m&others != 0 }

var methodTable = []struct {
	method           methods
	encoder, decoder reflect.Type
}{
	{byMsgpack, reflect.TypeFor[msgpack.CustomEncoder](), reflect.TypeFor[msgpack.CustomDecoder]()},
	{byMsgpack, reflect.TypeFor[msgpack.Marshaler](), reflect.TypeFor[msgpack.Unmarshaler]()},
	{byText, reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[encoding.TextUnmarshaler]()},
	{byBinary, reflect.TypeFor[encoding.BinaryMarshaler](), reflect.TypeFor[encoding.BinaryUnmarshaler]()},
	{byGob, reflect.TypeFor[gob.GobEncoder](), reflect.TypeFor[gob.GobDecoder]()},
	{byJSON, reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.Unmarshaler]()},
}

// methodsOf returns the methods of a pointer to t.
func methodsOf(t reflect.Type) (encoders, decoders methods) {
	pointer := reflect.PointerTo(t)
	for _, row := range methodTable {
		if pointer.Implements(row.encoder) {
			encoders |= row.method
		}
		if pointer.Implements(row.decoder) {
			decoders |= row.method
		}
	}
	return encoders, decoders
}

// encodeBy calls one of the encoding methods of v, which must have it.
func encodeBy(method methods, v reflect.Value) (data []byte, err error) {
	defer recoverInto(&err)
	pointer := addressable(v).Addr().Interface()
	switch method {
	case byText:
		return pointer.(encoding.TextMarshaler).MarshalText()
	case byBinary:
		return pointer.(encoding.BinaryMarshaler).MarshalBinary()
	case byGob:
		return pointer.(gob.GobEncoder).GobEncode()
	case byJSON:
		return json.Marshal(pointer)
	}
	return msgpack.Marshal(pointer)
}

// decodeBy calls one of the decoding methods of v, which must have it. The
// method gets a copy of data, which it may keep.
func decodeBy(method methods, data []byte, v reflect.Value) error {
	pointer := v.Addr().Interface()
	data = append([]byte{}, data...)
	switch method {
	case byText:
		return pointer.(encoding.TextUnmarshaler).UnmarshalText(data)
	case byBinary:
		return pointer.(encoding.BinaryUnmarshaler).UnmarshalBinary(data)
	case byGob:
		return pointer.(gob.GobDecoder).GobDecode(data)
	}
	return decodeJSON(data, pointer)
}

// comparisonOf returns a comparison by the Equal or Cmp method of t, or nil. A
// method promoted from an embedded type takes another type, and does not count.
func comparisonOf(t reflect.Type) func(a, b reflect.Value) bool {
	pointer := reflect.PointerTo(t)
	for _, want := range []struct {
		name   string
		result reflect.Kind
	}{{"Equal", reflect.Bool}, {"Cmp", reflect.Int}} {
		m, ok := pointer.MethodByName(want.name)
		if !ok || m.Type.NumIn() != 2 || m.Type.NumOut() != 1 || m.Type.Out(0).Kind() != want.result ||
			m.Type.In(1) != t && m.Type.In(1) != pointer {
			continue
		}
		return func(a, b reflect.Value) bool {
			if m.Type.In(1) == pointer {
				b = addressable(b).Addr()
			}
			result := m.Func.Call([]reflect.Value{addressable(a).Addr(), b})[0]
			return result.IsZero() == (want.result == reflect.Int)
		}
	}
	return nil
}
