package codec

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
)

// Decode reads a file's content into the value that into points to. A string or
// a []byte gets the content as it is, except that a string gets the text of a
// MessagePack string. A [json.RawMessage] gets MessagePack as JSON.
func Decode(ext string, data []byte, into any) error {
	target := reflect.ValueOf(into)
	if target.Kind() != reflect.Pointer || target.IsNil() {
		return fmt.Errorf("cannot decode into %T: it must be a pointer, and not nil", into)
	}
	switch p := into.(type) {
	case *string:
		if t, rest, err := readToken(data); ext == Msgpack && err == nil && t.kind == kindString && len(rest) == 0 {
			data = t.data
		}
		*p = string(data)
		return nil
	case *[]byte:
		*p = bytes.Clone(data)
		return nil
	case *json.RawMessage:
		if ext == Msgpack && Validate(ext, data) == nil {
			*p = msgpackToJSON(data)
			return nil
		}
	}
	return decodeTyped(ext, data, target)
}

// decodeTyped is Decode without the special cases for strings, bytes and raw JSON.
func decodeTyped(ext string, data []byte, target reflect.Value) (err error) {
	defer recoverInto(&err)
	switch ext {
	case JSON:
		return decodeJSON(data, target.Interface())
	case Msgpack:
		return unpack(data, target.Elem())
	}
	return decodeRaw(ext, data, target)
}

func decodeRaw(ext string, data []byte, target reflect.Value) error {
	if u, ok := target.Interface().(encoding.TextUnmarshaler); ok {
		return u.UnmarshalText(data)
	}
	switch v := target.Elem(); {
	case v.Kind() == reflect.Interface && v.NumMethod() == 0 && ext == Text:
		v.Set(reflect.ValueOf(string(data)))
	case v.Kind() == reflect.Interface && v.NumMethod() == 0:
		v.Set(reflect.ValueOf(bytes.Clone(data)))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return decodeRaw(ext, data, v)
	case v.Kind() == reflect.String:
		v.SetString(string(data))
	case v.Kind() == reflect.Slice && isBytes(v.Type()):
		v.SetBytes(bytes.Clone(data))
	case ext == Text && (v.Kind() == reflect.Bool || isNumber(v.Kind())): // as typed by a person
		return json.Unmarshal(withoutBOM(data), target.Interface())
	default:
		return fmt.Errorf("a .%s file decodes into a string or bytes, not into %s", ext, v.Type())
	}
	return nil
}
