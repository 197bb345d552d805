package codec

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

var (
	timeType   = reflect.TypeFor[time.Time]()
	numberType = reflect.TypeFor[json.Number]()
)

// traits is what a type means to one format.
type traits struct {
	encoders, decoders methods
	promoted           methods // those that an embedded field has too
	equal              func(a, b reflect.Value) bool

	stored []int // the fields that must come back
	hidden bool  // it has other fields too
	opaque bool  // it has fields, but none that is exported

	// plain means that a value is sure to come back equal if its parts do.
	plain bool

	forms  []form  // for MessagePack
	layout *layout // for a struct in MessagePack
}

// pairs returns the methods that the type has for both directions.
func (tr *traits) pairs() methods { return tr.encoders & tr.decoders }

var jsonTraits, msgpackTraits sync.Map // reflect.Type → *traits

func traitsOf(t reflect.Type, ext string) *traits {
	cache := &msgpackTraits
	if ext == JSON {
		cache = &jsonTraits
	}
	if known, ok := cache.Load(t); ok {
		return known.(*traits)
	}
	tr := &traits{equal: comparisonOf(t)}
	tr.encoders, tr.decoders = methodsOf(t)
	if t.Kind() == reflect.Struct && !isLock(t) {
		tr.studyFields(t, ext)
	}
	tr.plain = t == timeType || isLock(t) || tr.encoders|tr.decoders == 0 && !tr.opaque && plainKind(t, ext)
	if ext == Msgpack {
		tr.forms = formsOf(t, tr)
	}
	cache.Store(t, tr)
	return tr
}

func (tr *traits) studyFields(t reflect.Type, ext string) {
	for field := range t.Fields() {
		if field.Anonymous {
			encoders, _ := methodsOf(indirect(field.Type))
			tr.promoted |= encoders
		}
		switch {
		case isLock(indirect(field.Type)) || field.Name == "_" || field.Name == optionsField:
		case isVisible(field, nil) && !isExcluded(field, ext):
			tr.stored = append(tr.stored, field.Index[0])
		default:
			tr.hidden = true
		}
	}
	tr.opaque = tr.hidden && !hasVisibleField(t, nil)
	if ext == Msgpack {
		tr.layout = layoutOf(t, nil)
	}
}

// isLock reports whether t only coordinates goroutines, and holds no data.
func isLock(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.PkgPath() == "sync" && t.Name() != "Map"
}

// isVisible reports whether a field is exported, or is embedded and brings
// exported fields or encoding methods with it. Outer lists the types around it.
func isVisible(field reflect.StructField, outer []reflect.Type) bool {
	t := indirect(field.Type)
	if isLock(t) || !field.Anonymous || field.IsExported() {
		return field.IsExported() && !isLock(t)
	}
	encoders, _ := methodsOf(t)
	return encoders != 0 || t.Kind() == reflect.Struct && hasVisibleField(t, outer)
}

func hasVisibleField(t reflect.Type, outer []reflect.Type) bool {
	if slices.Contains(outer, t) {
		return false
	}
	for field := range t.Fields() {
		if isVisible(field, append(outer, t)) {
			return true
		}
	}
	return false
}

func isExcluded(field reflect.StructField, ext string) bool {
	if tag := field.Tag.Get(Msgpack); tag != "" && ext == Msgpack {
		return tag == "-" || strings.HasPrefix(tag, "-,")
	}
	return field.Tag.Get(JSON) == "-"
}

func plainKind(t reflect.Type, ext string) bool {
	switch t.Kind() {
	case reflect.Interface:
		return t.NumMethod() == 0
	case reflect.Map: // two keys of another kind may be written alike
		return t.Key().Kind() == reflect.String || isInteger(t.Key().Kind())
	case reflect.Struct:
		return plainFields(t, ext)
	}
	return t != numberType
}

// plainFields reports whether each field of a struct surely has a place of its own.
func plainFields(t reflect.Type, ext string) bool {
	owners := map[string]string{} // of each name that JSON might use
	for field := range t.Fields() {
		if field.Anonymous && !isLock(field.Type) &&
			(ext == JSON || field.Type.Kind() != reflect.Struct || !traitsOf(field.Type, ext).plain) {
			return false
		}
		if ext != JSON {
			continue
		}
		tagged, options, _ := strings.Cut(field.Tag.Get(JSON), ",")
		if options != "" && options != "omitempty" {
			return false
		}
		for _, name := range []string{field.Name, tagged} {
			if owner, taken := owners[name]; taken && owner != field.Name && name != "" {
				return false
			}
			owners[name] = field.Name
		}
	}
	return true
}

func isInteger(k reflect.Kind) bool { return reflect.Int <= k && k <= reflect.Uintptr }
func isNumber(k reflect.Kind) bool  { return reflect.Int <= k && k <= reflect.Float64 }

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
