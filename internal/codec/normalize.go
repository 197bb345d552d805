package codec

import (
	"encoding/json"
	"math"
	"reflect"
	"strconv"
	"sync"
	"time"
)

// contents is what a type holds, at any depth.
type contents struct {
	integers span // what fits every integer type in it
	loose    bool // it has an interface or a time
}

var contentsCache sync.Map // reflect.Type → contents

func contentsOf(t reflect.Type) contents {
	if known, ok := contentsCache.Load(t); ok {
		return known.(contents)
	}
	c := contents{integers: span{math.MinInt64, math.MaxUint64}}
	c.add(t, map[reflect.Type]bool{})
	contentsCache.Store(t, c)
	return c
}

func (c *contents) add(t reflect.Type, seen map[reflect.Type]bool) {
	if seen[t] {
		return
	}
	switch seen[t] = true; {
	case t == timeType || t.Kind() == reflect.Interface:
		c.loose = true
	case reflect.Int <= t.Kind() && t.Kind() <= reflect.Uint64:
		s := spanOfType(t)
		c.integers = span{max(c.integers.low, s.low), min(c.integers.high, s.high)}
	case t.Kind() == reflect.Struct:
		for field := range t.Fields() {
			if field.IsExported() || field.Anonymous {
				c.add(field.Type, seen)
			}
		}
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
	case t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Array || t.Kind() == reflect.Map:
		c.add(t.Elem(), seen)
	}
}

func isInteger(v reflect.Value) bool { return v.CanInt() || v.CanUint() }

// widen returns an integer as an int64, or as a uint64 if only that holds it.
func widen(v reflect.Value) any {
	if v.CanInt() {
		return v.Int()
	} else if v.Uint() <= math.MaxInt64 {
		return int64(v.Uint())
	}
	return v.Uint()
}

func parseNumber(n json.Number) (any, error) {
	if i, err := n.Int64(); err == nil {
		return i, nil
	}
	if u, err := strconv.ParseUint(string(n), 10, 64); err == nil {
		return u, nil
	}
	return n.Float64()
}

// normalize makes what was decoded independent of the size of its numbers and of
// the machine: an integer in an interface is an int64, and a MessagePack time,
// which has no zone, is in UTC.
func normalize(v reflect.Value, ext string) error { return normalizer{ext}.value(v, 0) }

type normalizer struct{ ext string }

func (n normalizer) value(v reflect.Value, depth int) (err error) {
	// The depth matters only if the target held a cycle beforehand.
	if !v.IsValid() || depth > 4*maxDepth || !contentsOf(v.Type()).loose {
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
			if err = n.value(element, depth+1); it.Key().Equal(it.Key()) { // a NaN key would be added again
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
