// Package codec turns values into the content of files, and back.
//
// What it encodes comes back equal, or is refused: unless every part of a value
// is of a type known to be safe, it decodes the result and compares. Damaged
// content costs no more than a quick error.
package codec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
)

// The extensions that values get unless another is asked for.
const (
	Text    = "txt"
	Binary  = "bin"
	JSON    = "json"
	Msgpack = "msgpack"
)

// Encoded is a file's content, in either Data or Stream, and its extension.
type Encoded struct {
	Ext    string
	Data   []byte // may be the caller's own slice
	Stream io.Reader
}

// Choice is what the caller wants of the format.
type Choice struct {
	Ext  string // if set, the extension must be this
	Keep string // or else this, if the value suits it
	Old  []byte // the content that has the extension Keep
	JSON bool   // or else JSON rather than MessagePack

	Into reflect.Type // if set, the content must decode into this type
}

// Encode chooses a format for value.
func Encode(value any, c Choice) (Encoded, error) {
	if c.Into != nil && c.Into.Kind() == reflect.Interface && c.Into.NumMethod() > 0 && value != nil {
		return Encoded{}, refuse(value, unreadable(errUnknownType(c.Into)))
	}
	switch v := value.(type) {
	case string:
		if c.Keep == Msgpack { // text is MessagePack only by accident
			c.Keep = ""
		}
		return c.raw([]byte(v), Text), nil
	case []byte:
		return c.raw(v, Binary), nil
	case json.RawMessage:
		return c.rawJSON(v)
	case *json.RawMessage:
		if v != nil {
			return c.rawJSON(*v)
		}
	case io.Reader:
		if c.Into == nil || c.Into.Kind() == reflect.Interface {
			e := c.raw(nil, Binary) // nothing is no valid JSON or MessagePack, so those are not kept
			e.Stream = v
			return e, nil
		}
	}
	e, err := c.serialize(value)
	if err != nil {
		return Encoded{}, refuse(value, err)
	}
	return e, nil
}

func (c Choice) raw(data []byte, ext string) Encoded {
	if c.Ext != "" {
		ext = c.Ext
	} else if c.Keep != "" && Validate(c.Keep, data) == nil {
		ext = c.Keep
	}
	return Encoded{Ext: ext, Data: data}
}

func (c Choice) rawJSON(text json.RawMessage) (Encoded, error) {
	if err := Validate(JSON, text); err != nil {
		return Encoded{}, &UnserializableError{Part: "the value", Reason: "it is not valid JSON: " + err.Error()}
	}
	if cmp.Or(c.Ext, c.Keep) != Msgpack {
		return Choice{Ext: c.Ext}.raw(text, JSON), nil
	}
	if c.Keep != Msgpack {
		c.Old = nil
	}
	data, err := jsonToMsgpack(text, c.Old)
	if err != nil {
		part, cause := splitPart(err)
		return Encoded{}, &UnserializableError{Part: "the value" + part, Reason: cause.Error()}
	}
	return Encoded{Ext: Msgpack, Data: data}, nil
}

func structured(ext string) bool { return ext == JSON || ext == Msgpack }

func (c Choice) serialize(value any) (Encoded, error) {
	ext := Msgpack
	switch {
	case c.Ext != "":
		ext = c.Ext
	case structured(c.Keep):
		ext = c.Keep
	case c.JSON:
		ext = JSON
	}
	v := reflect.ValueOf(value)
	if value == nil {
		v = reflect.Zero(reflect.TypeFor[any]())
	}
	if !structured(c.Ext) {
		if e, ok, err := c.unstructured(v, ext); ok || err != nil {
			return e, err
		}
	}
	if !structured(ext) {
		return Encoded{}, fmt.Errorf("only text and bytes can have the extension %q", ext)
	}
	data, err := (&comparer{ext: ext}).encode(v)
	if err != nil && ext == Msgpack {
		data, err = (&comparer{ext: ext, search: true}).encode(v)
	}
	return Encoded{Ext: ext, Data: data}, err
}

// encode returns a value as JSON or MessagePack that comes back equal.
func (c *comparer) encode(v reflect.Value) (data []byte, err error) {
	var proven bool
	if c.ext == JSON {
		data, proven, err = encodeJSON(v)
	} else {
		data, proven, err = pack(v, c.search)
	}
	if err == nil && !proven {
		err = c.verify(data, v)
	}
	return data, err
}
