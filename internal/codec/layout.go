package codec

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/vmihailenco/tagparser/v2"
)

// optionsField is the name of a field whose tag holds options for its whole struct.
const optionsField = "_msgpack"

// layout is how a struct is written. In MessagePack, names, tags and embedding
// follow github.com/vmihailenco/msgpack, so that each reads what the other writes.
type layout struct {
	fields  []*structField
	byName  map[string]*structField // also has the names that are only read
	asArray bool
}

type structField struct {
	name      string
	path      string // in Go, such as "Base.ID"
	index     []int
	omitEmpty bool
	interned  bool
	traits    atomic.Pointer[traits] // for MessagePack; set at first use, since a type may contain itself
}

func (f *structField) traitsOf(t reflect.Type) *traits {
	if f.traits.Load() == nil {
		f.traits.Store(traitsOf(t, Msgpack))
	}
	return f.traits.Load()
}

// named returns the field that has a name, or nil. It is quickest if that is the field at an index.
func (l *layout) named(name []byte, likely int) *structField {
	if likely < len(l.fields) && l.fields[likely].name == string(name) {
		return l.fields[likely]
	}
	return l.byName[string(name)]
}

// layoutOf returns the MessagePack layout of t, which is embedded in the structs that outer lists.
func layoutOf(t reflect.Type, outer []reflect.Type) *layout {
	l := &layout{byName: map[string]*structField{}}
	outer = append(outer, t)
	omitEmpty := false
	for field := range t.Fields() {
		tag := tagparser.Parse(cmp.Or(field.Tag.Get(Msgpack), field.Tag.Get(JSON)))
		if field.Name == optionsField {
			l.asArray = tag.HasOption("as_array") || tag.HasOption("asArray")
			omitEmpty = tag.HasOption("omitempty")
		}
		if isExcluded(field, Msgpack) || !field.IsExported() && !isVisible(field, nil) {
			continue
		}
		f := &structField{
			name: cmp.Or(tag.Name, field.Name), path: field.Name, index: field.Index,
			omitEmpty: omitEmpty || tag.HasOption("omitempty"), interned: tag.HasOption("intern"),
		}
		inner, forced := indirect(field.Type), tag.HasOption("inline")
		if field.Anonymous && inner.Kind() == reflect.Struct && !tag.HasOption("noinline") && !slices.Contains(outer, inner) &&
			(forced || !isSelfEncoding(inner)) && l.inline(f, layoutOf(inner, outer), forced) {
			continue
		}
		l.add(f)
		if alias, ok := tag.Options["alias"]; ok {
			l.addAlias(alias, f)
		}
	}
	return l
}

// isSelfEncoding reports whether a struct's marshal methods take precedence over its fields.
func isSelfEncoding(t reflect.Type) bool {
	encoders, decoders := methodsOf(t)
	return (encoders | decoders).has(byMsgpack|byText|byBinary) || encoders.has(byJSON) && !hasVisibleField(t, nil)
}

// inline adds the fields of an embedded struct. Unless forced, it adds none if any name is taken.
func (l *layout) inline(embedded *structField, inner *layout, forced bool) bool {
	taken := func(f *structField) bool { return l.byName[f.name] != nil }
	if !forced && slices.ContainsFunc(inner.fields, taken) {
		return false
	}
	for _, f := range inner.fields {
		f.index, f.path = slices.Concat(embedded.index, f.index), embedded.path+"."+f.path
		l.fields = append(l.fields, f)
		if taken(f) {
			l.nameByPath(f)
		} else {
			l.byName[f.name] = f
		}
	}
	l.addAlias(embedded.name, embedded)
	return true
}

// add gives a field its name, even if an earlier field has it.
func (l *layout) add(f *structField) {
	shadowed := l.byName[f.name]
	l.fields = append(l.fields, f)
	l.byName[f.name] = f
	if shadowed != nil && shadowed.name == f.name {
		l.nameByPath(shadowed)
	}
}

// nameByPath keeps a shadowed field, under a name that is free.
func (l *layout) nameByPath(f *structField) {
	f.name = f.path
	for l.byName[f.name] != nil {
		f.name += "_"
	}
	l.byName[f.name] = f
}

func (l *layout) addAlias(name string, f *structField) {
	if l.byName[name] == nil {
		l.byName[name] = f
	}
}

// in returns the field of an addressable struct. Behind a nil embedded pointer
// it returns the zero Value, unless it is to allocate.
func (f *structField) in(v reflect.Value, allocate bool) reflect.Value {
	for _, i := range f.index {
		if v.Kind() == reflect.Pointer && v.IsNil() {
			if !allocate {
				return reflect.Value{}
			}
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = fieldOf(reflect.Indirect(v), i)
	}
	return v
}

// omits reports whether a value of the field is left out.
func (f *structField) omits(v reflect.Value) bool {
	if !v.IsValid() || !f.omitEmpty {
		return !v.IsValid()
	}
	switch v.Kind() {
	case reflect.Slice, reflect.Map, reflect.Array:
		return v.Len() == 0
	}
	return v.IsZero() || v.Type() == timeType && v.Interface().(time.Time).IsZero()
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
