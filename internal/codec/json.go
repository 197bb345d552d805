package codec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"time"
	"unicode/utf8"
)

var errNotUTF8 = errors.New("JSON cannot hold text that is not UTF-8")

// encodeJSON returns a value as JSON, and whether it is sure to come back equal.
func encodeJSON(v reflect.Value) (data []byte, proven bool, err error) {
	defer recoverInto(&err)
	v = addressable(v)
	var in inspector
	if err := in.value(v, 0); err != nil {
		return nil, false, err
	}
	data, err = jsonLine(v.Addr().Interface())
	return data, !in.unproven, err
}

func jsonLine(value any) ([]byte, error) {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false) // for grep
	err := encoder.Encode(value)
	return buf.Bytes(), err
}

// inspector walks a value before encoding/json does. It bounds the depth, names
// the part that has no JSON form, and notes whether every part is plain.
type inspector struct{ unproven bool }

func (in *inspector) value(v reflect.Value, depth int) (err error) {
	if depth > maxDepth {
		return errTooDeep
	}
	tr := traitsOf(v.Type(), JSON)
	in.unproven = in.unproven || !tr.plain
	switch k := v.Kind(); {
	case v.Type() == timeType:
		t, _ := reflect.TypeAssert[time.Time](v)
		_, offset := t.Zone()
		in.unproven = in.unproven || offset%60 != 0 // RFC 3339 has no seconds there
	case tr.encoders.has(byJSON | byText), k == reflect.Bool, isNumber(k):
	case k == reflect.Pointer || k == reflect.Interface:
		if !v.IsNil() {
			return in.value(v.Elem(), depth+1)
		}
	case k == reflect.String:
		if !utf8.ValidString(v.String()) {
			return errNotUTF8
		}
	case k == reflect.Struct:
		v = addressable(v)
		for _, i := range tr.stored {
			if err := in.value(fieldOf(v, i), depth+1); err != nil {
				return inField(err, v.Type().Field(i).Name)
			}
		}
	case k == reflect.Slice || k == reflect.Array:
		n := v.Len()
		if isNumber(v.Type().Elem().Kind()) {
			n = min(n, 1) // one speaks for all
		}
		for i := 0; i < n && err == nil; i++ {
			err = inElement(in.value(v.Index(i), depth+1), i)
		}
	case k == reflect.Map:
		for key, value := range v.Seq2() {
			if err := cmp.Or(in.value(key, depth+1), in.value(value, depth+1)); err != nil {
				return inEntry(err, key)
			}
		}
	default:
		return noStoredForm(v)
	}
	return err
}

func decodeJSON(data []byte, into any) error {
	if err := parseJSON(data, into); err != nil {
		return err
	}
	return normalize(reflect.ValueOf(into), JSON)
}

// parseJSON leaves each number in an interface as a [json.Number].
func parseJSON(data []byte, into any) error {
	if err := Validate(JSON, data); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(withoutBOM(data)))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// withoutBOM drops the mark that Windows editors put first.
func withoutBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }
