package codec

import (
	"reflect"
	"strings"
	"sync"
)

// traits describes how one format encodes a type.
type traits struct {
	encoders, decoders methods
	promoted           methods // those that an embedded field has too
	equal              func(a, b reflect.Value) bool

	stored []int // the fields that must survive a round trip
	hidden bool  // it has other fields too
	opaque bool  // it has fields, but none that is exported

	// lossless means that a value is sure to survive a round trip if its parts do.
	lossless bool

	forms  []form  // for MessagePack
	layout *layout // for a struct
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
		tr.classifyFields(t, ext)
	}
	tr.lossless = t == timeType || isLock(t) || tr.encoders|tr.decoders == 0 && !tr.opaque && losslessKind(t, ext)
	if ext == Msgpack {
		tr.forms = formsOf(t, tr)
	}
	cache.Store(t, tr)
	return tr
}

func (tr *traits) classifyFields(t reflect.Type, ext string) {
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
	} else {
		tr.layout = jsonLayoutOf(t)
	}
}

func losslessKind(t reflect.Type, ext string) bool {
	switch t.Kind() {
	case reflect.Interface:
		return t.NumMethod() == 0
	case reflect.Map: // two keys of another kind may be written alike
		return t.Key().Kind() == reflect.String || isInteger(t.Key().Kind())
	case reflect.Struct:
		return losslessFields(t, ext)
	}
	return t != numberType
}

// losslessFields reports whether each field of a struct is sure to be stored under a name of its own.
func losslessFields(t reflect.Type, ext string) bool {
	owners := map[string]string{} // of each name that JSON might use
	for field := range t.Fields() {
		if field.Anonymous && !isLock(field.Type) &&
			(ext == JSON || field.Type.Kind() != reflect.Struct || !traitsOf(field.Type, ext).lossless) {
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

// form is one way to write a type in MessagePack. A reader can tell the form from the MessagePack
// type.
type form uint8

const (
	formKind     form = iota // by its fields, elements or underlying value
	formOwn                  // by its MessagePack methods
	formText                 // MarshalText, as a string
	formBinary               // MarshalBinary, as bytes
	formGob                  // GobEncode, as bytes
	formJSON                 // MarshalJSON, converted
	formJSONText             // MarshalJSON, as a string, or as bytes for an opaque type
)

// formsOf lists the forms of a type, best first.
func formsOf(t reflect.Type, tr *traits) (forms []form) {
	if t == timeType {
		return []form{formKind}
	}
	offer := func(f form, possible bool) {
		if possible {
			forms = append(forms, f)
		}
	}
	pairs := tr.pairs()
	viaJSON := pairs.has(byJSON) && readsJSONText(t, tr)
	offer(formOwn, tr.encoders.has(byMsgpack))
	offer(formText, pairs.has(byText))
	offer(formBinary, pairs.has(byBinary))
	offer(formGob, pairs.has(byGob) && pairs.has(byText) && !tr.decoders.has(byBinary))
	offer(formJSON, viaJSON && tr.opaque)
	offer(formKind, len(forms) == 0 || !tr.opaque)
	offer(formJSONText, viaJSON)
	return forms
}

// readsJSONText reports whether UnmarshalJSON is the only way for a type to decode a string or bytes.
func readsJSONText(t reflect.Type, tr *traits) bool {
	composite := t.Kind() == reflect.Struct || t.Kind() == reflect.Map || t.Kind() == reflect.Slice || t.Kind() == reflect.Array
	return composite && !isBytes(t) && tr.decoders&^byGob == byJSON
}
