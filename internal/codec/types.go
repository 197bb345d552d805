package codec

import (
	"encoding/json"
	"reflect"
	"time"
)

var (
	timeType   = reflect.TypeFor[time.Time]()
	numberType = reflect.TypeFor[json.Number]()
)

func isInteger(k reflect.Kind) bool { return reflect.Int <= k && k <= reflect.Uintptr }

func isNumber(k reflect.Kind) bool { return reflect.Int <= k && k <= reflect.Float64 }

func isBytes(t reflect.Type) bool {
	return (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) && t.Elem().Kind() == reflect.Uint8
}

func indirect(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// fieldOf returns a field of an addressable struct. The field is fully usable
// even if it embeds an unexported type, which reflection makes read-only.
func fieldOf(v reflect.Value, i int) reflect.Value {
	field := v.Field(i)
	if field.CanInterface() {
		return field
	}
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}

// addressable returns v, or a copy that has an address, so that methods on its pointer count.
func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	duplicate := reflect.New(v.Type()).Elem()
	duplicate.Set(v)
	return duplicate
}
