package codec

import (
	"fmt"
	"io"
	"reflect"
	"slices"
)

// Encoded is a file's content, in either Data or Stream, and its extension.
type Encoded struct {
	Ext    string
	Data   []byte // may be the caller's own slice
	Stream io.Reader
}

// Choice holds the caller's preferences for the format.
type Choice struct {
	Ext  string // if set, the extension must be this
	Keep string // or else this, if the value suits it
	Old  []byte // the content that has the extension Keep
	JSON bool   // or else JSON rather than MessagePack

	Into reflect.Type // if set, the content must decode into this type
}

func (c Choice) raw(data []byte, ext string) Encoded {
	if c.Ext != "" {
		ext = c.Ext
	} else if c.Keep != "" && Validate(c.Keep, data) == nil {
		ext = c.Keep
	}
	return Encoded{Ext: ext, Data: data}
}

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
	// Prefer a text file, which cat can show, to the same text wrapped in MessagePack.
	preferText := c.Into == nil && ext == Msgpack && c.Keep != Msgpack && tr.opaque && t != timeType && !tr.encoders.has(byMsgpack)
	if Structured(c.Keep) {
		c.Keep = "" // content that is valid by accident would decode as something else
	}
	switch {
	case tr.encoders|tr.decoders == 0 && t.Kind() == reflect.String:
		return c.raw([]byte(v.String()), Text), true, nil
	case tr.encoders|tr.decoders == 0 && t.Kind() == reflect.Slice && isBytes(t):
		return c.raw(v.Bytes(), Binary), true, nil
	case Structured(ext) && !preferText && !neverSerializable(t, ext):
		return e, false, nil
	case tr.pairs().has(byText):
		text, err := encodeBy(byText, v)
		ok = err == nil && (&comparer{ext: Text}).verify(text, v) == nil
		return c.raw(text, Text), ok, nil
	case c.Into != nil || Structured(ext) && !neverSerializable(t, ext) || hasPromotedText(t):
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

// neverSerializable reports whether a format cannot hold a type at all, as opposed to only some of its
// values.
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

// hasPromotedText reports whether a struct's String or MarshalText may be promoted from an embedded
// field. Such a method would leave out the other fields.
func hasPromotedText(t reflect.Type) bool {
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
