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

var looseCache sync.Map // reflect.Type → bool

// isLoose reports whether a type holds an interface or a time, at any depth.
func isLoose(t reflect.Type) bool {
	if known, ok := looseCache.Load(t); ok {
		return known.(bool)
	}
	loose := findLoose(t, map[reflect.Type]bool{})
	looseCache.Store(t, loose)
	return loose
}

func findLoose(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return findLoose(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if (field.IsExported() || field.Anonymous) && findLoose(field.Type, seen) {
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

// normalize makes what was decoded independent of the size of its numbers and of
// the machine: an integer in an interface is an int64, and a MessagePack time,
// which has no zone, is in UTC.
func normalize(v reflect.Value, ext string) error { return normalizer{ext}.value(v, 0) }

type normalizer struct{ ext string }

func (n normalizer) value(v reflect.Value, depth int) (err error) {
	// The depth matters only if the target held a cycle beforehand.
	if !v.IsValid() || depth > 4*maxDepth || !isLoose(v.Type()) {
		return nil
	}
	switch kind := v.Kind(); {
	case v.Type() == timeType:
		if v.CanSet() && n.ext == Msgpack {
			v.Set(reflect.ValueOf(v.Interface().(time.Time).UTC()))
		}
	case kind == reflect.Interface:
		if v.CanSet() && !v.IsNil() && v.NumMethod() == 0 {
			return n.dynamic(v, depth)
		}
	case kind == reflect.Pointer:
		return n.value(v.Elem(), depth+1)
	case kind == reflect.Struct:
		for i := 0; i < v.NumField() && err == nil; i++ {
			if field := v.Field(i); field.CanSet() || v.Type().Field(i).Anonymous {
				err = n.value(field, depth+1)
			}
		}
	case kind == reflect.Slice || kind == reflect.Array:
		for i := 0; i < v.Len() && err == nil; i++ {
			err = n.value(v.Index(i), depth+1)
		}
	case kind == reflect.Map && v.CanInterface():
		element := reflect.New(v.Type().Elem()).Elem()
		for it := v.MapRange(); err == nil && it.Next(); {
			element.SetIterValue(it)
			err = n.value(element, depth+1)
			if it.Key().Equal(it.Key()) { // a NaN key would be added again
				v.SetMapIndex(it.Key(), element)
			}
		}
	}
	return err
}

func (n normalizer) dynamic(holder reflect.Value, depth int) (err error) {
	value := holder.Interface()
	switch held := value.(type) {
	case json.Number:
		value, err = parseNumber(held)
	case time.Time:
		value = held.UTC()
	case int8, int16, int32, uint8, uint16, uint32, uint64:
		value = widen(holder.Elem())
	default:
		return n.value(holder.Elem(), depth+1)
	}
	holder.Set(reflect.ValueOf(value))
	return err
}
