package codec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
)

// Encode chooses a format for value.
func Encode(value any, c Choice) (Encoded, error) {
	if c.Into != nil && c.Into.Kind() == reflect.Interface && c.Into.NumMethod() > 0 && value != nil {
		return Encoded{}, unserializable(fmt.Sprintf("%T", value), unreadable(errUnknownType(c.Into)))
	}
	switch v := value.(type) {
	case string:
		if c.Keep == Msgpack { // text can be valid MessagePack only by accident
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
			e := c.raw(nil, Binary) // empty data is not valid JSON or MessagePack, so a stream keeps neither
			e.Stream = v
			return e, nil
		}
	}
	e, err := c.serialize(value)
	if err != nil {
		return Encoded{}, unserializable(fmt.Sprintf("%T", value), err)
	}
	return e, nil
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
		return Encoded{}, unserializable("the value", err)
	}
	return Encoded{Ext: Msgpack, Data: data}, nil
}

func (c Choice) serialize(value any) (Encoded, error) {
	ext := Msgpack
	switch {
	case c.Ext != "":
		ext = c.Ext
	case Structured(c.Keep):
		ext = c.Keep
	case c.JSON:
		ext = JSON
	}
	v := reflect.ValueOf(value)
	if value == nil {
		v = reflect.Zero(reflect.TypeFor[any]())
	}
	if !Structured(c.Ext) {
		if e, ok, err := c.unstructured(v, ext); ok || err != nil {
			return e, err
		}
	}
	if !Structured(ext) {
		return Encoded{}, fmt.Errorf("only text and bytes can have the extension %q", ext)
	}
	data, err := (&comparer{ext: ext}).encode(v)
	if err != nil && ext == Msgpack {
		data, err = (&comparer{ext: ext, search: true}).encode(v)
	}
	return Encoded{Ext: ext, Data: data}, err
}

// Holds reports whether a file already holds value. It does if it decodes as exactly value, or if it
// differs from encoded only in spacing and the order of keys.
func Holds(ext string, data []byte, value any, encoded Encoded) bool {
	if ext == encoded.Ext && bytes.Equal(data, encoded.Data) {
		return true
	}
	var stored, wanted any
	if Decode(ext, data, &stored) != nil {
		return false
	}
	return reflect.DeepEqual(stored, value) ||
		ext == encoded.Ext && Decode(ext, encoded.Data, &wanted) == nil && reflect.DeepEqual(stored, wanted)
}
