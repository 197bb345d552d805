package codec

import (
	"cmp"
	"reflect"
	"time"
	"unicode/utf8"
)

// encodeJSON returns a value as JSON, and whether its types guarantee a round trip.
func encodeJSON(v reflect.Value) (data []byte, lossless bool, err error) {
	defer recoverInto(&err)
	v = addressable(v)
	var in inspector
	if err := in.value(v, 0); err != nil {
		return nil, false, err
	}
	data, err = JSONLine(v.Addr().Interface())
	return data, !in.mayLose, err
}

// inspector walks a value before encoding/json does. It bounds the depth, names the part that has no
// JSON form, and notes whether the round trip needs a check.
type inspector struct{ mayLose bool }

func (in *inspector) value(v reflect.Value, depth int) (err error) {
	if depth > maxDepth {
		return errTooDeep
	}
	tr := traitsOf(v.Type(), JSON)
	in.mayLose = in.mayLose || !tr.lossless
	switch k := v.Kind(); {
	case v.Type() == timeType:
		t, _ := reflect.TypeAssert[time.Time](v)
		_, offset := t.Zone()
		in.mayLose = in.mayLose || offset%60 != 0 // RFC 3339 has no seconds there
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
			n = min(n, 1) // every element has the same type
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
