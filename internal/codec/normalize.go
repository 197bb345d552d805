package codec

import (
	"encoding/json"
	"math"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"time"
)

var normalizedTypes sync.Map // reflect.Type → bool

// needsNormalizing reports whether a type holds an interface or a time, at any depth.
func needsNormalizing(t reflect.Type) bool {
	if known, ok := normalizedTypes.Load(t); ok {
		return known.(bool)
	}
	needed := holdsInterfaceOrTime(t, map[reflect.Type]bool{})
	normalizedTypes.Store(t, needed)
	return needed
}

func holdsInterfaceOrTime(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return holdsInterfaceOrTime(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if (field.IsExported() || field.Anonymous) && holdsInterfaceOrTime(field.Type, seen) {
				return true
			}
		}
	}
	return t == timeType || t.Kind() == reflect.Interface
}

// widen returns an integer as an int64, or as a uint64 if only that holds it.
func widen(v reflect.Value) any {
	if v.CanInt() {
		return v.Int()
	} else if v.Uint() <= math.MaxInt64 {
		return int64(v.Uint())
	}
	return v.Uint()
}

// parseNumber returns an int64, a uint64 or a float64. An integer that none of
// them holds stays a [json.Number].
func parseNumber(n json.Number) (any, error) {
	if i, err := n.Int64(); err == nil {
		return i, nil
	}
	if u, err := strconv.ParseUint(string(n), 10, 64); err == nil {
		return u, nil
	}
	f, err := n.Float64()
	if !strings.ContainsAny(string(n), ".eE") &&
		string(n) != strconv.FormatFloat(f, 'f', -1, 64) && string(n) != strconv.FormatFloat(f, 'f', 0, 64) {
		return n, nil
	}
	return f, err
}

// normalize makes a decoded value independent of its encoding and of the machine. An integer in an
// interface becomes an int64. A MessagePack time, which has no zone, is set to UTC.
func normalize(v reflect.Value, ext string, depth int) (err error) {
	// The depth matters only if the target held a cycle beforehand.
	if !v.IsValid() || depth > 4*maxDepth || !needsNormalizing(v.Type()) {
		return nil
	}
	switch kind := v.Kind(); {
	case v.Type() == timeType:
		if v.CanSet() && ext == Msgpack {
			v.Set(reflect.ValueOf(v.Interface().(time.Time).UTC()))
		}
	case kind == reflect.Interface:
		if v.CanSet() && !v.IsNil() && v.NumMethod() == 0 {
			return normalizeInterface(v, ext, depth)
		}
	case kind == reflect.Pointer:
		return normalize(v.Elem(), ext, depth+1)
	case kind == reflect.Struct:
		for i := 0; i < v.NumField() && err == nil; i++ {
			if field := v.Field(i); field.CanSet() || v.Type().Field(i).Anonymous {
				err = normalize(field, ext, depth+1)
			}
		}
	case kind == reflect.Slice || kind == reflect.Array:
		for i := 0; i < v.Len() && err == nil; i++ {
			err = normalize(v.Index(i), ext, depth+1)
		}
	case kind == reflect.Map && v.CanInterface():
		element := reflect.New(v.Type().Elem()).Elem()
		for it := v.MapRange(); err == nil && it.Next(); {
			element.SetIterValue(it)
			err = normalize(element, ext, depth+1)
			if it.Key().Equal(it.Key()) { // a NaN key would be added again
				v.SetMapIndex(it.Key(), element)
			}
		}
	}
	return err
}

func normalizeInterface(holder reflect.Value, ext string, depth int) (err error) {
	value := holder.Interface()
	switch held := value.(type) {
	case json.Number:
		value, err = parseNumber(held)
	case time.Time:
		value = held.UTC()
	case int8, int16, int32, uint8, uint16, uint32, uint64:
		value = widen(holder.Elem())
	default:
		return normalize(holder.Elem(), ext, depth+1)
	}
	holder.Set(reflect.ValueOf(value))
	return err
}
