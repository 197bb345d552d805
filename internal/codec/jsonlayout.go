package codec

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// jsonField is a field that may have its name in JSON, unless another takes precedence.
type jsonField struct {
	*structField
	tagged bool
}

// jsonLayoutOf returns the names that encoding/json gives the fields of a struct. Of several fields with
// one name, the least deeply embedded has it, and then the one with a tag. If that leaves a tie, none has.
func jsonLayoutOf(t reflect.Type) *layout {
	l := &layout{byName: map[string]*structField{}}
	all := jsonFields(t, nil, nil)
	for _, f := range all {
		outranked := slices.ContainsFunc(all, func(other jsonField) bool {
			return other != f && other.name == f.name &&
				(len(other.index) < len(f.index) || len(other.index) == len(f.index) && (other.tagged || !f.tagged))
		})
		if !outranked {
			l.add(f.structField)
		}
	}
	return l
}

// jsonFields lists the fields of t, which is embedded at index in the structs that outer lists.
func jsonFields(t reflect.Type, index []int, outer []reflect.Type) (fields []jsonField) {
	if slices.Contains(outer, t) {
		return nil
	}
	for field := range t.Fields() {
		embedsStruct := field.Anonymous && indirect(field.Type).Kind() == reflect.Struct
		if isExcluded(field, JSON) || !field.IsExported() && !embedsStruct {
			continue
		}
		name, _, _ := strings.Cut(field.Tag.Get(JSON), ",")
		if strings.ContainsFunc(name, spoilsJSONTag) {
			name = ""
		}
		at := slices.Concat(index, field.Index)
		if embedsStruct && name == "" {
			fields = append(fields, jsonFields(indirect(field.Type), at, append(outer, t))...)
		} else {
			fields = append(fields, jsonField{&structField{name: cmp.Or(name, field.Name), path: field.Name, index: at}, name != ""})
		}
	}
	return fields
}

// spoilsJSONTag reports whether encoding/json ignores a name in a tag that holds r.
func spoilsJSONTag(r rune) bool {
	if r > unicode.MaxASCII {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r)
	}
	return unicode.IsControl(r) || strings.ContainsRune("\"'`\\", r)
}
