package codec

import (
	"fmt"
	"reflect"
	"slices"
)

var stringerType = reflect.TypeFor[fmt.Stringer]()

// unstructured encodes a value that is better stored as text or bytes than in
// the format ext, or cannot be stored in it. It reports false for other values.
func (c Choice) unstructured(whole reflect.Value, ext string) (e Encoded, ok bool, err error) {
	v := reflect.Indirect(whole)
	if !v.IsValid() {
		return e, false, nil
	}
	t := v.Type()
	tr := traitsOf(t, Msgpack)
	// Text can be read with cat, so it is better than the same in a wrapper.
	preferText := c.Into == nil && ext == Msgpack && c.Keep != Msgpack && tr.opaque && t != timeType && !tr.encoders.has(byMsgpack)
	if structured(c.Keep) {
		c.Keep = "" // content that is valid by accident would decode as something else
	}
	switch {
	case tr.encoders|tr.decoders == 0 && t.Kind() == reflect.String:
		return c.raw([]byte(v.String()), Text), true, nil
	case tr.encoders|tr.decoders == 0 && t.Kind() == reflect.Slice && isBytes(t):
		return c.raw(v.Bytes(), Binary), true, nil
	case structured(ext) && !preferText && !neverSerializable(t, ext):
		return e, false, nil
	case tr.pairs().has(byText):
		text, err := encodeBy(byText, v)
		ok = err == nil && (&comparer{ext: Text}).verify(text, v) == nil
		return c.raw(text, Text), ok, nil
	case c.Into != nil || structured(ext) && !neverSerializable(t, ext) || borrowsText(t):
		return e, false, nil
	case tr.encoders.has(byText):
		text, err := encodeBy(byText, v)
		return c.raw(text, Text), true, err
	case reflect.PointerTo(t).Implements(stringerType):
		defer recoverInto(&err)
		return c.raw([]byte(addressable(v).Addr().Interface().(fmt.Stringer).String()), Text), true, nil
	}
	return e, false, nil
}

// neverSerializable reports whether it is a type itself that a format cannot
// hold, and not just some of its values.
func neverSerializable(t reflect.Type, ext string) bool {
	tr := traitsOf(t, ext)
	if tr.pairs().has(byText|byJSON) || ext == Msgpack && tr.pairs().has(byMsgpack|byBinary) {
		return false
	}
	switch t.Kind() {
	case reflect.Func, reflect.Chan, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return true
	}
	return tr.opaque || slices.ContainsFunc(tr.stored, func(i int) bool { return neverSerializable(t.Field(i).Type, ext) })
}

// borrowsText reports whether a struct's text may be that of an embedded field,
// which would leave out the other fields.
func borrowsText(t reflect.Type) bool {
	if t.Kind() != reflect.Struct || t.NumField() < 2 {
		return false
	}
	for field := range t.Fields() {
		if field.Anonymous && (field.Type.Implements(stringerType) || reflect.PointerTo(field.Type).Implements(stringerType)) {
			return true
		}
	}
	return traitsOf(t, Msgpack).promoted.has(byText)
}
