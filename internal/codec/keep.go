package codec

import (
	"errors"
	"reflect"
	"slices"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// KeepUnknown returns updated, which encodes a value of type typ, together with the members of old that
// are no fields of typ. Those keep their exact bytes, and the result decodes into typ as updated does.
// A field that is unexported or tagged "-" is never read, so a member with its name counts as unknown.
//
// Unknown members go away with the pointer, map entry or element that held them, and with a field that was
// cleared and is omitted. An element has no identity but its value, so it keeps its members only while
// its known fields stay the same. A type with marshal methods of its own answers for its own members.
//
// If a member cannot be kept for certain, the error is an [UnserializableError] that names it. That
// includes any change of format, since only the missing field could say what the member's name and type
// are in another. If old does not decode into typ, only its outermost unknown members are kept.
func KeepUnknown(old, updated Encoded, typ reflect.Type) (Encoded, error) {
	if !Structured(old.Ext) || Validate(old.Ext, old.Data) != nil {
		return updated, nil //nolint:nilerr // old is no value of any type
	}
	w, k := walk(old.Ext, old.Data), keeper{old.Ext}
	u := w.unknowns(typ, 0)
	if u == nil {
		return updated, nil
	}
	if _, err := k.decode(old.Data, typ); err != nil {
		u.nested = nil // any field may be the one whose type has changed
		if u.typ.Kind() != reflect.Struct || len(u.members) == 0 {
			return updated, nil // old is a value of some other type
		}
	}
	data, err := k.keepAll(u, updated, typ)
	if err != nil {
		return Encoded{}, unserializable(typ.String(), err)
	}
	return Encoded{Ext: updated.Ext, Data: data}, nil
}

func wouldLose(reason string) error {
	return errors.New("the stored value has this field, which the type lacks, and " + reason)
}

var (
	errOtherFormat = wouldLose("it cannot be kept in another format")
	errOtherLayout = wouldLose("the type is written in a way that has no place for it")
	errUnmatched   = wouldLose("it is not certain which element of the changed list it belongs to")
	errMisread     = wouldLose("keeping it would change one of the type's own fields")
	errInterned    = wouldLose("it refers to an interned string of another field")
)

// keeper adds unknown members to values in one format.
type keeper struct{ ext string }

func (k keeper) keepAll(u *unknowns, updated Encoded, typ reflect.Type) ([]byte, error) {
	if updated.Ext != k.ext {
		return nil, u.first(k.ext, errOtherFormat)
	}
	want, err := k.decode(updated.Data, typ)
	if err != nil {
		return nil, unreadable(err)
	}
	w := walk(k.ext, updated.Data)
	data, err := k.keep(u, w.value())
	if err != nil {
		return nil, err
	}
	if (&comparer{ext: k.ext}).verify(data, want) != nil {
		return nil, u.first(k.ext, errMisread)
	}
	if k.ext == JSON {
		return slices.Concat(data, []byte("\n")), nil
	}
	return data, nil
}

// keep adds unknown members to the encoded value that takes the place of u.
func (k keeper) keep(u *unknowns, updated []byte) (data []byte, err error) {
	shape, members := split(k.ext, updated)
	switch {
	case shape == kindNil:
		return updated, nil
	case shape != kindMap && (shape != kindArray || len(u.members) > 0):
		err = u.first(k.ext, errOtherLayout)
	case u.typ.Kind() == reflect.Struct:
		members, err = k.keepInStruct(u, updated, members)
	case u.typ.Kind() == reflect.Map:
		err = k.keepInMap(u, members)
	default:
		err = k.keepInList(u, members)
	}
	return join(k.ext, shape, members), err
}

func (k keeper) keepNested(n nestedUnknowns, updated *member) (err error) {
	updated.value, err = k.keep(n.unknowns, updated.value)
	return n.locate(k.ext, err)
}

func (k keeper) keepInStruct(u *unknowns, updated []byte, members []member) ([]member, error) {
	l := traitsOf(u.typ, k.ext).layout
	positions, names := map[*structField]int{}, map[string]bool{}
	for i, m := range members {
		f, _ := l.find(k.ext, m.key, i)
		positions[f] = i
		if m.key != nil {
			names[string(keyText(k.ext, m.key))] = true
		}
	}
	// If a name is repeated, a decoder lets the last one win, and here the first to be added does.
	for _, n := range slices.Backward(u.nested) {
		if i, written := positions[n.field]; written {
			if err := k.keepNested(n, &members[i]); err != nil {
				return nil, err
			}
			continue
		}
		before, oldErr := k.decode(n.data, u.typ.FieldByIndex(n.field.index).Type)
		after, newErr := k.decode(updated, u.typ)
		if oldErr != nil || newErr != nil || n.key == nil || !slices.Contains(l.fields, n.field) {
			return nil, n.locate(k.ext, n.first(k.ext, errOtherLayout))
		}
		// A field is also omitted if all that it holds is unknown. Then it was not cleared, unless
		// an embedded pointer that leads to it was.
		if before.IsZero() && n.field.in(after, false).IsValid() {
			members = append(members, member{n.key, n.data})
		}
	}
	for _, m := range u.members {
		name := string(keyText(k.ext, m.key))
		if f, _ := l.find(k.ext, m.key, 0); f != nil {
			return nil, inField(errMisread, name)
		}
		if k.ext == Msgpack && refersToInterned(m.value) {
			return nil, inField(errInterned, name)
		}
		if !names[name] {
			members = append(members, m)
		}
	}
	return members, nil
}

func refersToInterned(data []byte) bool {
	for s := (scanner{data}); len(s.rest) > 0; {
		if t := s.next(); t.kind == kindExt && t.ext == internedExt {
			return true
		}
	}
	return false
}

func (k keeper) keepInMap(u *unknowns, entries []member) error {
	null := []byte("null")
	if k.ext == Msgpack {
		null = []byte{msgpcode.Nil}
	}
	// A key can be spelled in several ways, and JSON decodes one only as part of a map.
	keysOnly := reflect.MapOf(u.typ.Key(), reflect.TypeFor[any]())
	canonicalKey := func(key []byte) (string, error) {
		return k.canonical(join(k.ext, kindMap, []member{{key, null}}), keysOnly)
	}
	positions := make(map[string]int, len(entries))
	for i, entry := range entries {
		key, err := canonicalKey(entry.key)
		if err != nil {
			return u.first(k.ext, errOtherLayout)
		}
		positions[key] = i
	}
	for _, n := range slices.Backward(u.nested) {
		key, err := canonicalKey(n.key)
		if err != nil {
			return n.locate(k.ext, n.first(k.ext, errOtherLayout))
		}
		if i, kept := positions[key]; kept {
			if err := k.keepNested(n, &entries[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (k keeper) keepInList(u *unknowns, elements []member) error {
	_, oldElements := split(k.ext, u.data)
	before, oldErr := k.canonicalElements(oldElements, u.typ.Elem())
	after, newErr := k.canonicalElements(elements, u.typ.Elem())
	if oldErr != nil || newErr != nil {
		return u.first(k.ext, errUnmatched)
	}
	positions := matchElements(before, after)
	for _, n := range u.nested {
		switch i := positions[n.position]; i {
		case removed:
		case uncertain:
			return n.locate(k.ext, n.first(k.ext, errUnmatched))
		default:
			if err := k.keepNested(n, &elements[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// What [matchElements] gives for an element that has no new position.
const (
	removed = -1 - iota
	uncertain
)

// matchElements returns the new position of each element of a list. Equal elements keep their order,
// unless their number has changed. One that is missing may have been edited, if the list has gained any.
func matchElements(before, after []string) []int {
	appended := len(after) >= len(before) && slices.Equal(before, after[:len(before)])
	counts, places := map[string]int{}, map[string][]int{}
	for _, element := range before {
		counts[element]++
	}
	gained := false
	for i, element := range after {
		places[element] = append(places[element], i)
		gained = gained || len(places[element]) > counts[element]
	}
	positions, seen := make([]int, len(before)), map[string]int{}
	for i, element := range before {
		switch found := places[element]; {
		case appended || len(found) == counts[element]:
			positions[i] = found[seen[element]]
			seen[element]++
		case len(found) == 0 && !gained:
			positions[i] = removed
		default:
			positions[i] = uncertain
		}
	}
	return positions
}

func (k keeper) canonicalElements(elements []member, t reflect.Type) ([]string, error) {
	all := make([]string, len(elements))
	for i, element := range elements {
		text, err := k.canonical(element.value, t)
		if err != nil {
			return nil, err
		}
		all[i] = text
	}
	return all, nil
}

// canonical decodes a value and encodes it again, which leaves only what t knows, in one spelling.
func (k keeper) canonical(data []byte, t reflect.Type) (string, error) {
	value, err := k.decode(data, t)
	if err != nil {
		return "", err
	}
	e, err := Choice{Ext: k.ext}.serialize(value.Addr().Interface())
	return string(e.Data), err
}

func (k keeper) decode(data []byte, t reflect.Type) (reflect.Value, error) {
	target := reflect.New(t)
	return target.Elem(), decodeTyped(k.ext, data, target)
}
