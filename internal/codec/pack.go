package codec

import (
	"bytes"
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// packer writes MessagePack. Equal maps give equal bytes.
type packer struct {
	buf bytes.Buffer
	out *msgpack.Encoder // writes to buf

	// If verify is set, the packer tries each form of a value until verify accepts one.
	verify  func([]byte, reflect.Value) error
	mayLose bool // some part has a type that does not guarantee a round trip
}

// pack returns a value as MessagePack, and whether its types guarantee a round trip.
func pack(v reflect.Value, verify func([]byte, reflect.Value) error) (data []byte, lossless bool, err error) {
	p := &packer{out: msgpack.GetEncoder(), verify: verify}
	defer msgpack.PutEncoder(p.out)
	p.out.Reset(&p.buf)
	p.out.SetCustomStructTag(JSON)
	p.out.SetSortMapKeys(true)
	p.out.UseCompactInts(true)
	err = p.value(v, 0)
	return p.buf.Bytes(), !p.mayLose, err
}

func (p *packer) value(v reflect.Value, depth int) error {
	return p.valueWith(traitsOf(v.Type(), Msgpack), v, depth)
}

func (p *packer) valueWith(tr *traits, v reflect.Value, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	if k := v.Kind(); (k == reflect.Interface || k == reflect.Map || k == reflect.Slice) && v.IsNil() && !tr.decoders.has(byMsgpack) {
		return p.out.EncodeNil()
	}
	p.mayLose = p.mayLose || !tr.lossless
	if p.verify == nil || len(tr.forms) == 1 {
		return p.inForm(tr.forms[0], tr, v, depth)
	}
	var first error
	start := p.buf.Len()
	for _, f := range tr.forms {
		err := p.inForm(f, tr, v, depth)
		if err == nil {
			err = p.verify(p.buf.Bytes()[start:], v)
		}
		if err == nil {
			return nil
		}
		first = cmp.Or(first, err)
		p.buf.Truncate(start)
	}
	return first
}

func (p *packer) inForm(f form, tr *traits, v reflect.Value, depth int) error {
	switch f {
	case formKind:
		return p.byKind(tr, v, depth)
	case formOwn:
		return p.byOwnMethod(v)
	}
	method := [...]methods{formText: byText, formBinary: byBinary, formGob: byGob, formJSON: byJSON, formJSONText: byJSON}[f]
	data, err := encodeBy(method, v)
	switch {
	case err != nil:
		return err
	case f == formJSON:
		data, err = jsonToMsgpack(data, nil)
		p.buf.Write(data)
		return err
	case f == formText || f == formJSONText && !tr.opaque:
		return p.out.EncodeString(string(data))
	}
	return p.out.EncodeBytes(data)
}

func (p *packer) byOwnMethod(v reflect.Value) (err error) {
	defer recoverInto(&err)
	return p.out.EncodeValue(addressable(v))
}

func (p *packer) byKind(tr *traits, v reflect.Value, depth int) error {
	switch k := v.Kind(); {
	case k == reflect.String:
		return p.out.EncodeString(v.String())
	case v.CanInt():
		return p.out.EncodeInt(v.Int())
	case v.CanUint():
		return p.out.EncodeUint(v.Uint())
	case k == reflect.Bool:
		return p.out.EncodeBool(v.Bool())
	case k == reflect.Float32:
		return p.out.EncodeFloat32(float32(v.Float()))
	case k == reflect.Float64:
		return p.out.EncodeFloat64(v.Float())
	case k == reflect.Pointer || k == reflect.Interface:
		if v.IsNil() {
			return p.out.EncodeNil()
		}
		return p.value(v.Elem(), depth+1)
	case v.Type() == timeType:
		t, _ := reflect.TypeAssert[time.Time](v)
		return p.out.EncodeTime(t)
	case k == reflect.Struct:
		return p.structure(tr.layout, addressable(v), depth)
	case k == reflect.Map:
		return p.mapping(v, depth)
	case isBytes(v.Type()):
		return p.out.EncodeBytes(addressable(v).Bytes())
	case k == reflect.Slice || k == reflect.Array:
		return p.list(v, depth)
	}
	return noStoredForm(v)
}

func (p *packer) list(v reflect.Value, depth int) error {
	err := p.out.EncodeArrayLen(v.Len())
	element := traitsOf(v.Type().Elem(), Msgpack)
	for i := 0; i < v.Len() && err == nil; i++ {
		err = inElement(p.valueWith(element, v.Index(i), depth+1), i)
	}
	return err
}

func (p *packer) structure(l *layout, v reflect.Value, depth int) (err error) {
	if l == nil { // a lock
		return p.out.EncodeMapLen(0)
	}
	written := l.fields
	if l.asArray {
		err = p.out.EncodeArrayLen(len(written))
	} else {
		written = append(make([]*structField, 0, 16), written...)
		written = slices.DeleteFunc(written, func(f *structField) bool { return f.omits(f.in(v, false)) })
		err = p.out.EncodeMapLen(len(written))
	}
	for _, f := range written {
		if !l.asArray {
			err = cmp.Or(err, p.out.EncodeString(f.name))
		}
		if err != nil {
			return err
		}
		if field := f.in(v, false); field.IsValid() {
			err = inField(p.value(field, depth+1), f.path)
		} else {
			err = p.out.EncodeNil()
		}
	}
	return err
}

// mapping writes a map's entries in iteration order, and then sorts them in the buffer.
func (p *packer) mapping(v reflect.Value, depth int) error {
	type entry struct {
		text       string // of a key that is a string
		start, end int
	}
	if err := p.out.EncodeMapLen(v.Len()); err != nil {
		return err
	}
	base, entries := p.buf.Len(), make([]entry, 0, v.Len())
	key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	keyTraits, valueTraits := traitsOf(key.Type(), Msgpack), traitsOf(value.Type(), Msgpack)
	for it := v.MapRange(); it.Next(); {
		key.SetIterKey(it)
		value.SetIterValue(it)
		e := entry{start: p.buf.Len() - base}
		if err := cmp.Or(p.valueWith(keyTraits, key, depth+1), p.valueWith(valueTraits, value, depth+1)); err != nil {
			return inEntry(err, key)
		}
		if key.Kind() == reflect.String {
			e.text = key.String()
		}
		e.end = p.buf.Len() - base
		entries = append(entries, e)
	}
	if len(entries) < 2 {
		return nil
	}
	unsorted := bytes.Clone(p.buf.Bytes()[base:])
	slices.SortFunc(entries, func(a, b entry) int {
		if a.text != b.text {
			return cmp.Compare(a.text, b.text)
		}
		return bytes.Compare(unsorted[a.start:a.end], unsorted[b.start:b.end])
	})
	p.buf.Truncate(base)
	for _, e := range entries {
		p.buf.Write(unsorted[e.start:e.end])
	}
	return nil
}
