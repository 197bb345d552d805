package codec

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"time"
)

var (
	errDiffers = errors.New("it would not come back equal")
	errOpaque  = errors.New("it has no exported fields")
)

// comparer decides whether a value has come back equal. Its rules are those in
// the section "Round trips" of docs/store.md.
type comparer struct {
	ext    string
	search bool // try each MessagePack form of each part

	pointers int
	visited  map[[2]any]bool // pairs of pointers, recorded once there are enough to suspect a cycle
}

// verify decodes data into a new value of want's type, and compares the two.
func (c *comparer) verify(data []byte, want reflect.Value) (err error) {
	defer recoverInto(&err)
	got := reflect.New(want.Type())
	if err := decodeTyped(c.ext, data, got); err != nil {
		return unreadable(err)
	}
	return c.compare(want, got.Elem(), 0)
}

func (c *comparer) compare(want, got reflect.Value, depth int) error {
	if depth > 4*maxDepth {
		return errTooDeep
	}
	t := want.Type()
	tr := traitsOf(t, c.ext)
	switch {
	case t == timeType:
		a, _ := reflect.TypeAssert[time.Time](want)
		b, _ := reflect.TypeAssert[time.Time](got)
		return differsUnless(a.Equal(b))
	case t == numberType:
		return differsUnless(cmp.Or(want.String(), "0") == cmp.Or(got.String(), "0"))
	case tr.opaque:
		return compareOpaque(tr, want, got)
	case t.Kind() == reflect.Struct:
		return c.structs(tr, addressable(want), addressable(got), depth)
	}
	err := c.byKind(want, got, depth)
	switch {
	case err == nil || tr.pairs() == 0:
		return err
	case tr.equal != nil && tr.equal(want, got): // such as the two lengths of a net.IP
		return nil
	case isBytes(t) && tr.pairs() == byJSON && encodeAlike(byJSON, want, got): // raw JSON that differs only in spacing
		return nil
	}
	return err
}

func differsUnless(equal bool) error {
	if equal {
		return nil
	}
	return errDiffers
}

func compareOpaque(tr *traits, want, got reflect.Value) error {
	switch {
	case reflect.DeepEqual(want.Interface(), got.Interface()):
		return nil
	case tr.pairs() == 0:
		return errOpaque
	case tr.equal != nil:
		return differsUnless(tr.equal(want, got))
	}
	return differsUnless(encodeAlike(tr.pairs(), want, got))
}

// encodeAlike reports whether each of the given methods encodes a and b to the same bytes.
func encodeAlike(some methods, a, b reflect.Value) bool {
	for _, method := range []methods{byMsgpack, byText, byBinary, byJSON} {
		if !some.has(method) {
			continue
		}
		first, firstErr := encodeBy(method, a)
		second, secondErr := encodeBy(method, b)
		if (firstErr == nil) != (secondErr == nil) || !bytes.Equal(first, second) {
			return false
		}
	}
	return true
}

func (c *comparer) structs(tr *traits, want, got reflect.Value, depth int) error {
	for _, i := range tr.stored {
		if err := c.compare(fieldOf(want, i), fieldOf(got, i), depth+1); err != nil {
			return inField(err, want.Type().Field(i).Name)
		}
	}
	// The other fields matter only as far as the type's own marshal methods write them.
	own := tr.pairs() &^ tr.promoted
	return differsUnless(!tr.hidden || encodeAlike(own, want, got) || reflect.DeepEqual(want.Interface(), got.Interface()))
}

func (c *comparer) byKind(want, got reflect.Value, depth int) error {
	switch want.Kind() {
	case reflect.Pointer:
		return c.pointees(want, got, depth)
	case reflect.Interface:
		return c.dynamic(want.Elem(), got.Elem(), depth)
	case reflect.Map:
		return c.maps(want, got, depth)
	case reflect.Slice, reflect.Array:
		if isBytes(want.Type()) {
			return differsUnless(bytes.Equal(addressable(want).Bytes(), addressable(got).Bytes()))
		}
		err := differsUnless(want.Len() == got.Len())
		for i := 0; i < want.Len() && err == nil; i++ {
			err = inElement(c.compare(want.Index(i), got.Index(i), depth+1), i)
		}
		return err
	case reflect.Float32, reflect.Float64:
		return differsUnless(want.Float() == got.Float() || math.IsNaN(want.Float()) && math.IsNaN(got.Float()))
	case reflect.Func:
		return differsUnless(want.IsNil() == got.IsNil())
	}
	return differsUnless(want.Equal(got))
}

// pointees treats nil as equal to a pointer to a zero value. The formats confuse the two only where
// the value is written as null, or is embedded and has nothing to write.
func (c *comparer) pointees(want, got reflect.Value, depth int) error {
	if want.IsNil() && got.IsNil() || c.revisits(want, got) {
		return nil
	}
	pointee := func(v reflect.Value) reflect.Value {
		if v.IsNil() {
			return reflect.New(v.Type().Elem()).Elem()
		}
		return v.Elem()
	}
	return c.compare(pointee(want), pointee(got), depth+1)
}

func (c *comparer) revisits(want, got reflect.Value) bool {
	c.pointers++
	if c.pointers < maxDepth {
		return false
	}
	if c.visited == nil {
		c.visited = map[[2]any]bool{}
	}
	pair := [2]any{want.Interface(), got.Interface()}
	seen := c.visited[pair]
	c.visited[pair] = true
	return seen
}

// dynamic compares what two interfaces hold. A file does not record Go types, so
// a value may come back as another type, provided that nothing else is lost.
func (c *comparer) dynamic(want, got reflect.Value, depth int) error {
	switch {
	case !want.IsValid():
		return differsUnless(!got.IsValid())
	case got.IsValid() && want.Type() == got.Type():
		return c.compare(want, got, depth+1)
	case isNumber(want.Kind()) && isNumber(got.Kind()) && traitsOf(want.Type(), c.ext).lossless:
		return c.compare(want, got.Convert(want.Type()), depth+1)
	}
	data, err := c.encode(want)
	if err != nil {
		return err
	}
	var untyped any
	if err := decodeTyped(c.ext, data, reflect.ValueOf(&untyped)); err != nil {
		return unreadable(err)
	}
	if reflect.TypeOf(untyped) == want.Type() {
		return errDiffers
	}
	return c.dynamic(reflect.ValueOf(untyped), got, depth+1)
}

func (c *comparer) maps(want, got reflect.Value, depth int) error {
	if want.Len() != got.Len() {
		return fmt.Errorf("%w: it has %d entries, and would have %d", errDiffers, want.Len(), got.Len())
	}
	var byEncoding map[string][2]reflect.Value // for keys that are equal but not ==, such as times
	for key, value := range want.Seq2() {
		other := got.MapIndex(key)
		if !other.IsValid() {
			if byEncoding == nil {
				byEncoding = entriesByEncoding(got)
			}
			entry, found := byEncoding[keyEncoding(key)]
			if !found || c.compare(key, entry[0], depth+1) != nil {
				return inEntry(errDiffers, key)
			}
			other = entry[1]
		}
		if err := c.compare(value, other, depth+1); err != nil {
			return inEntry(err, key)
		}
	}
	return nil
}

func entriesByEncoding(m reflect.Value) map[string][2]reflect.Value {
	entries := make(map[string][2]reflect.Value, m.Len())
	for key, value := range m.Seq2() {
		entries[keyEncoding(key)] = [2]reflect.Value{key, value}
	}
	return entries
}

func keyEncoding(key reflect.Value) string {
	data, _, _ := pack(key, nil) // it only finds a candidate, which is then compared
	return string(data)
}

// encode returns a value as JSON or MessagePack, or an error if that would not decode as an equal
// value.
func (c *comparer) encode(v reflect.Value) (data []byte, err error) {
	var lossless bool
	switch {
	case c.ext == JSON:
		data, lossless, err = encodeJSON(v)
	case c.search:
		data, lossless, err = pack(v, func(data []byte, part reflect.Value) error {
			return (&comparer{ext: Msgpack, search: true}).verify(data, part)
		})
	default:
		data, lossless, err = pack(v, nil)
	}
	if err == nil && !lossless {
		err = c.verify(data, v)
	}
	return data, err
}
