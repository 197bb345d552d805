package codec

import (
	"bytes"
	"reflect"
	"strings"
)

// unknowns describes a stored map or array in which, at some depth, a struct has a member that is none of
// its type's fields.
type unknowns struct {
	typ     reflect.Type // a struct, map, slice or array
	data    []byte
	members []member // those of a struct that are unknown
	nested  []nestedUnknowns
}

// nestedUnknowns is a known member that holds unknown ones.
type nestedUnknowns struct {
	*unknowns
	position int
	key      []byte
	field    *structField // in a struct
}

// unknowns advances past a value that decodes into t. If nothing in it is unknown, it returns nil.
func (w *walker) unknowns(t reflect.Type, depth int) *unknowns {
	k := w.peek()
	if k != kindMap && k != kindArray || depth > maxDepth { // no new value is so deep
		w.value()
		return nil
	}
	if t.Kind() == reflect.Pointer {
		return w.unknowns(t.Elem(), depth+1)
	}
	tr := traitsOf(t, w.ext)
	if !isPlainContainer(t, tr, w.ext, k) {
		w.value()
		return nil
	}
	var members []member
	var nested []nestedUnknowns
	start, otherCase := w.rest, false
	for i, left := 0, w.enter(); w.more(&left); i++ {
		n := nestedUnknowns{position: i}
		if k == kindMap {
			n.key = w.value()
		}
		if t.Kind() != reflect.Struct {
			n.unknowns = w.unknowns(t.Elem(), depth+1)
		} else if field, exact := tr.layout.find(w.ext, n.key, i); field != nil {
			otherCase = otherCase || !exact
			n.field, n.unknowns = field, w.unknowns(t.FieldByIndex(field.index).Type, depth+1)
		} else {
			members = append(members, member{n.key, w.value()})
		}
		if n.unknowns != nil {
			nested = append(nested, n)
		}
	}
	data := start[:len(start)-len(w.rest)]
	if w.ext == JSON {
		data = bytes.TrimRight(data, ", \t\r\n")
	}
	if otherCase {
		members = append(members, tr.layout.lookAlikes(data)...)
	}
	if members == nil && nested == nil {
		return nil
	}
	return &unknowns{t, data, members, nested}
}

// isPlainContainer reports whether t reads and writes a map or an array member by member, and not through
// methods of its own.
func isPlainContainer(t reflect.Type, tr *traits, ext string, k kind) bool {
	own := tr.encoders | tr.decoders
	if ext == JSON && own.has(byJSON|byText) || ext == Msgpack && (own.has(byMsgpack) || tr.opaque && own != 0) {
		return false
	}
	switch t.Kind() {
	case reflect.Struct:
		return tr.layout != nil && (k == kindMap || ext == Msgpack)
	case reflect.Map:
		return k == kindMap
	case reflect.Slice, reflect.Array:
		return k == kindArray
	}
	return false
}

// find returns the field that a member decodes into, or nil. An element of an array goes by its position.
// In JSON a name also matches in another case, and then the match is not exact.
func (l *layout) find(ext string, key []byte, position int) (f *structField, exact bool) {
	if key == nil {
		if position >= len(l.fields) {
			return nil, false
		}
		return l.fields[position], true
	}
	name := keyText(ext, key)
	if f := l.byName[string(name)]; f != nil || ext != JSON {
		return f, true
	}
	for _, f := range l.fields {
		if strings.EqualFold(f.name, string(name)) {
			return f, false
		}
	}
	return nil, false
}

// lookAlikes returns the members of a JSON object that decode into a field although another spelling of
// its name does too, such as "Id" beside "ID". Their writer had a field for each.
func (l *layout) lookAlikes(object []byte) (found []member) {
	_, members := split(JSON, object)
	spelling, shared := map[*structField]string{}, map[*structField]bool{}
	for _, m := range members {
		f, _ := l.find(JSON, m.key, 0)
		name := string(keyText(JSON, m.key))
		if other, seen := spelling[f]; seen && other != name {
			shared[f] = true
		}
		spelling[f] = name
	}
	for _, m := range members {
		if f, exact := l.find(JSON, m.key, 0); f != nil && !exact && shared[f] {
			found = append(found, m)
		}
	}
	return found
}

// first returns cause as an error in the first of the unknown members.
func (u *unknowns) first(ext string, cause error) error {
	if len(u.members) > 0 {
		return inField(cause, string(keyText(ext, u.members[0].key)))
	}
	return u.nested[0].locate(ext, u.nested[0].first(ext, cause))
}

// locate adds the member's place to an error from inside it.
func (n nestedUnknowns) locate(ext string, err error) error {
	switch {
	case err == nil:
		return nil
	case n.field != nil:
		return inField(err, n.field.path)
	case n.key == nil:
		return inElement(err, n.position)
	case ext == JSON:
		return inEntry(err, reflect.ValueOf(string(keyText(ext, n.key))))
	}
	return inEntry(err, reflect.ValueOf(parseNode(&scanner{n.key}).keyText()))
}
