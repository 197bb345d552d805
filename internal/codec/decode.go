package codec

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"
)

// MalformedError means that content is not in the format that its extension names.
type MalformedError struct{ Err error }

func (e *MalformedError) Error() string { return e.Err.Error() }

// Validate returns a [MalformedError] unless data is what ext promises.
func Validate(ext string, data []byte) (err error) {
	if ext == Msgpack {
		_, err = guard(data)
	} else if data = withoutBOM(data); ext == JSON && !json.Valid(data) {
		err = json.Unmarshal(data, new(json.RawMessage)) // for the reason
	}
	if err != nil {
		return &MalformedError{err}
	}
	return nil
}

// withoutBOM drops the mark that Windows editors put first.
func withoutBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }

// Decode reads a file's content into the value that into points to.
func Decode(ext string, data []byte, into any) error {
	target := reflect.ValueOf(into)
	if target.Kind() != reflect.Pointer || target.IsNil() {
		return fmt.Errorf("cannot decode into %T: it must be a pointer, and not nil", into)
	}
	switch p := into.(type) {
	case *string:
		*p = string(data)
		return nil
	case *[]byte:
		*p = bytes.Clone(data)
		return nil
	}
	switch ext {
	case JSON:
		return decodeJSON(data, into)
	case Msgpack:
		return decodeMsgpack(data, into)
	}
	return decodeRaw(ext, data, target)
}

func decodeRaw(ext string, data []byte, target reflect.Value) error {
	if u, ok := target.Interface().(encoding.TextUnmarshaler); ok {
		return u.UnmarshalText(data)
	}
	switch v := target.Elem(); {
	case v.Kind() == reflect.Interface && v.NumMethod() == 0:
		if v.Set(reflect.ValueOf(string(data))); ext != Text {
			v.Set(reflect.ValueOf(bytes.Clone(data)))
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return decodeRaw(ext, data, v)
	case v.Kind() == reflect.String:
		v.SetString(string(data))
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		v.SetBytes(bytes.Clone(data))
	case ext == Text && reflect.Bool <= v.Kind() && v.Kind() <= reflect.Float64: // as typed by a person
		return json.Unmarshal(withoutBOM(data), target.Interface())
	default:
		return fmt.Errorf("a .%s file decodes into a string or bytes, not into %s", ext, v.Type())
	}
	return nil
}

func decodeJSON(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(withoutBOM(data)))
	decoder.UseNumber()
	if err := Validate(JSON, data); err != nil {
		return err
	}
	if err := decoder.Decode(into); err != nil {
		return err
	}
	return normalize(reflect.ValueOf(into), JSON)
}

func decodeMsgpack(data []byte, into any) error {
	integers, err := guard(data)
	if err != nil {
		return &MalformedError{err}
	}
	if raw, ok := into.(*json.RawMessage); ok {
		return msgpackToJSON(data, raw)
	}
	if err := unmarshal(data, into); err != nil {
		return err
	}
	if !integers.within(contentsOf(reflect.TypeOf(into)).integers) {
		if err := checkOverflow(data, into); err != nil {
			return err
		}
	}
	return normalize(reflect.ValueOf(into), Msgpack)
}

// unmarshal takes only data that guard has passed.
func unmarshal(data []byte, into any) (err error) {
	defer recoverInto(&err)
	decoder := msgpack.GetDecoder()
	defer msgpack.PutDecoder(decoder)
	decoder.Reset(bytes.NewReader(data))
	decoder.SetCustomStructTag("json")
	decoder.SetMapDecoder(decodeMap)
	return decoder.Decode(into)
}

// decodeMap gives a map[string]any, or a map[any]any if some key is no string.
func decodeMap(d *msgpack.Decoder) (any, error) {
	untyped, err := d.DecodeUntypedMap()
	typed := make(map[string]any, len(untyped))
	for key, value := range untyped {
		text, ok := key.(string)
		if !ok {
			return untyped, err
		}
		typed[text] = value
	}
	return typed, err
}

// checkOverflow finds integers that the library has cut down to fit their
// fields, by encoding the result again and comparing.
func checkOverflow(data []byte, decoded any) error {
	again, err := marshalChecked(decoded, Msgpack)
	var stored, got any
	if err != nil || unmarshal(data, &stored) != nil || unmarshal(again, &got) != nil {
		return nil //nolint:nilerr // a type with its own encoding answers for itself
	}
	return compareIntegers(stored, got, "")
}

func compareIntegers(stored, got any, path string) error {
	a, b := reflect.ValueOf(stored), reflect.ValueOf(got)
	switch {
	case isInteger(a) && isInteger(b) && widen(a) != widen(b):
		return fmt.Errorf("the number %v does not fit the type that it is decoded into%s", stored, path)
	case a.Kind() == reflect.Slice && b.Kind() == reflect.Slice:
		for i := range min(a.Len(), b.Len()) {
			if err := compareIntegers(a.Index(i).Interface(), b.Index(i).Interface(), path); err != nil {
				return err
			}
		}
	case a.Kind() == reflect.Map && b.Kind() == reflect.Map && a.Type() == b.Type():
		for key, value := range a.Seq2() {
			if other := b.MapIndex(key); other.IsValid() {
				if err := compareIntegers(value.Interface(), other.Interface(), fmt.Sprintf(", at %q", fmt.Sprint(key))); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
