package codec

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// internedExt is the extension type of a reference to an interned string.
const internedExt = -128

// unpacker reads valid MessagePack into Go values, in any of their forms.
type unpacker struct {
	scanner
	interned [][]byte // the strings of fields tagged "intern", which later values may refer to
}

// unpack decodes data into an addressable value.
func unpack(data []byte, v reflect.Value) error {
	if err := Validate(Msgpack, data); err != nil {
		return err
	}
	return (&unpacker{scanner: scanner{data}}).value(v)
}

// token is next, with a reference to an interned string resolved.
func (u *unpacker) token() token {
	t := u.next()
	if t.kind != kindExt || t.ext != internedExt || len(t.data) > 4 {
		return t
	}
	index := bigEndian(0, t.data)
	if index >= uint64(len(u.interned)) {
		return t
	}
	return token{kind: kindString, data: u.interned[index]}
}

func (u *unpacker) value(v reflect.Value) error { return u.valueWith(traitsOf(v.Type(), Msgpack), v) }

func (u *unpacker) valueWith(tr *traits, v reflect.Value) error {
	start := u.scanner
	t := u.token()
	// whole skips the rest of the value that t starts, and returns its encoding.
	whole := func() []byte {
		u.scanner = start
		return u.skip()
	}
	switch k := v.Kind(); {
	case t.kind == kindNil && (!tr.opaque || !readsJSONText(v.Type(), tr)):
		v.SetZero()
		return nil
	case k == reflect.Pointer || k == reflect.Interface && v.Elem().Kind() == reflect.Pointer && !v.Elem().IsNil():
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		if k == reflect.Interface {
			v = v.Elem()
		}
		u.scanner = start
		return u.value(v.Elem())
	case k == reflect.Interface:
		u.scanner = start
		return u.intoInterface(v)
	case v.Type() == timeType:
		if at, ok := t.time(); ok {
			*v.Addr().Interface().(*time.Time) = at
			return nil
		}
		return unpackByLibrary(whole(), v)
	case t.kind == kindExt || tr.decoders.has(byMsgpack):
		return unpackByLibrary(whole(), v)
	case t.kind == kindString && tr.decoders.has(byText):
		return decodeBy(byText, t.data, v)
	case (t.kind == kindString || t.kind == kindBytes) && tr.decoders.has(byBinary):
		return decodeBy(byBinary, t.data, v)
	case t.kind == kindBytes && tr.decoders.has(byText):
		err := decodeBy(byText, t.data, v)
		if err != nil && tr.decoders.has(byGob) && decodeBy(byGob, t.data, v) == nil {
			return nil
		}
		return err
	case (t.kind == kindBytes || t.kind == kindString && !tr.opaque) && readsJSONText(v.Type(), tr):
		return decodeBy(byJSON, t.data, v)
	case tr.opaque && tr.decoders.has(byJSON):
		return decodeBy(byJSON, msgpackToJSON(whole()), v)
	}
	return u.byKind(t, tr, v)
}

func (u *unpacker) byKind(t token, tr *traits, v reflect.Value) error {
	k, isText := v.Kind(), t.kind == kindString || t.kind == kindBytes
	switch {
	case k == reflect.String && isText:
		v.SetString(string(t.data))
	case k == reflect.Bool && t.kind == kindBool:
		v.SetBool(t.n == 1)
	case isInteger(k) && t.isInteger(), v.CanFloat() && (t.isInteger() || t.isFloat()):
		return setNumber(t, v)
	case isText && isBytes(v.Type()):
		if err := resize(v, len(t.data)); err != nil {
			return err
		}
		copy(v.Bytes(), t.data)
	case (k == reflect.Slice || k == reflect.Array) && t.kind == kindArray:
		element := traitsOf(v.Type().Elem(), Msgpack)
		err := resize(v, int(t.n))
		for i := 0; i < int(t.n) && err == nil; i++ {
			err = inElement(u.valueWith(element, v.Index(i)), i)
		}
		return err
	case k == reflect.Map && t.kind == kindMap:
		return u.mapping(int(t.n), v)
	case k == reflect.Struct && (t.kind == kindMap || t.kind == kindArray):
		return u.structure(t, tr.layout, v)
	default:
		return fmt.Errorf("%s does not decode into %s", t.kind, v.Type())
	}
	return nil
}

func setNumber(t token, v reflect.Value) error {
	switch {
	case v.CanFloat() && !v.OverflowFloat(t.float()):
		v.SetFloat(t.float())
	case v.CanInt() && (t.kind == kindInt || t.n <= math.MaxInt64) && !v.OverflowInt(int64(t.n)):
		v.SetInt(int64(t.n))
	case v.CanUint() && t.kind == kindUint && !v.OverflowUint(t.n):
		v.SetUint(t.n)
	default:
		return fmt.Errorf("the number %v does not fit %s", showScalar(t), v.Type())
	}
	return nil
}

// resize makes a slice or an array ready for n elements.
func resize(v reflect.Value, n int) error {
	if v.Kind() == reflect.Slice {
		v.Set(reflect.MakeSlice(v.Type(), n, n))
	} else if n > v.Len() {
		return fmt.Errorf("%d elements do not fit %s", n, v.Type())
	}
	return nil
}

func (u *unpacker) mapping(n int, v reflect.Value) error {
	if v.IsNil() || v.Type() == reflect.TypeFor[map[string]any]() {
		v.Set(reflect.MakeMapWithSize(v.Type(), n))
	}
	key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	keyTraits, valueTraits := traitsOf(key.Type(), Msgpack), traitsOf(value.Type(), Msgpack)
	for range n {
		key.SetZero()
		value.SetZero()
		if err := u.valueWith(keyTraits, key); err != nil {
			return err
		}
		if err := u.valueWith(valueTraits, value); err != nil {
			return inEntry(err, key)
		}
		v.SetMapIndex(key, value)
	}
	return nil
}

func (u *unpacker) structure(t token, l *layout, v reflect.Value) error {
	if l == nil { // a lock
		l = new(layout)
	}
	if t.kind == kindArray && t.n != 0 && t.n != uint64(len(l.fields)) {
		return fmt.Errorf("an array of %d does not fit the %d fields of %s", t.n, len(l.fields), v.Type())
	}
	for i := range int(t.n) {
		var f *structField
		if t.kind == kindArray {
			f = l.fields[i]
		} else if name := u.token(); name.kind == kindString || name.kind == kindBytes {
			f = l.named(name.data, i)
		} else {
			return fmt.Errorf("%s names no field of %s", name.kind, v.Type())
		}
		if f == nil {
			u.skip()
			continue
		}
		if f.interned {
			u.intern()
		}
		field := f.in(v, true)
		if err := u.valueWith(f.traitsOf(field.Type()), field); err != nil {
			return inField(err, f.path)
		}
	}
	return nil
}

// intern remembers the next value, if it is a string that a writer would intern.
func (u *unpacker) intern() {
	const shortest = 3
	ahead := u.scanner
	if t := ahead.next(); t.kind == kindString && len(t.data) >= shortest {
		u.interned = append(u.interned, t.data)
	}
}

func (u *unpacker) intoInterface(v reflect.Value) error {
	value, err := u.untyped()
	if err != nil {
		return err
	}
	if text, ok := value.(string); ok && v.Type() == reflect.TypeFor[error]() { // as the library writes an error
		value = errors.New(text)
	}
	if !reflect.TypeOf(value).AssignableTo(v.Type()) {
		return errUnknownType(v.Type())
	}
	v.Set(reflect.ValueOf(value))
	return nil
}

// untyped decodes a value into the types that an empty interface gets.
func (u *unpacker) untyped() (value any, err error) {
	start := u.scanner
	switch t := u.token(); t.kind {
	case kindBool:
		return t.n == 1, nil
	case kindInt:
		return int64(t.n), nil
	case kindUint:
		return widen(reflect.ValueOf(t.n)), nil
	case kindFloat32:
		return math.Float32frombits(uint32(t.n)), nil
	case kindFloat64:
		return t.float(), nil
	case kindString:
		return string(t.data), nil
	case kindBytes:
		return bytes.Clone(t.data), nil
	case kindExt:
		if at, ok := t.time(); ok {
			return at, nil
		}
		var registered any
		err = unpackByLibrary(start.skip(), reflect.ValueOf(&registered).Elem())
		return registered, err
	case kindArray:
		list := make([]any, t.n)
		for i := 0; i < len(list) && err == nil; i++ {
			list[i], err = u.untyped()
		}
		return list, err
	case kindMap:
		return untypedMap(int(t.n), u.untyped)
	}
	return nil, nil
}

// untypedMap reads n entries into a map[string]any, or a map[any]any if some key is no string.
func untypedMap(n int, read func() (any, error)) (any, error) {
	byText := make(map[string]any, n)
	var byOther map[any]any
	for range n {
		key, err := read()
		if err != nil {
			return nil, err
		}
		value, err := read()
		if err != nil {
			return nil, err
		}
		switch k := key.(type) {
		case string:
			byText[k] = value
		case []byte:
			byText[string(k)] = value
		case []any, map[string]any, map[any]any:
			return nil, errors.New("a map whose keys are arrays or maps does not decode into an interface")
		default:
			if byOther == nil {
				byOther = map[any]any{}
			}
			byOther[k] = value
		}
	}
	if byOther == nil {
		return byText, nil
	}
	for key, value := range byText {
		byOther[key] = value
	}
	return byOther, nil
}

// unpackByLibrary decodes the types that have MessagePack methods, or that are registered with the
// library as extensions.
func unpackByLibrary(data []byte, v reflect.Value) error {
	decoder := msgpack.GetDecoder()
	defer msgpack.PutDecoder(decoder)
	decoder.Reset(bytes.NewReader(data))
	decoder.SetCustomStructTag(JSON)
	decoder.SetMapDecoder(func(d *msgpack.Decoder) (any, error) {
		n, err := d.DecodeMapLen()
		if err != nil {
			return nil, err
		}
		return untypedMap(n, d.DecodeInterface)
	})
	if err := decoder.Decode(v.Addr().Interface()); err != nil {
		return err
	}
	return normalize(v, Msgpack, 0)
}
