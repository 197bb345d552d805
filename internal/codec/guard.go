package codec

import (
	"errors"
	"fmt"
	"math"
	"reflect"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

var errCutShort = errors.New("the MessagePack ends too soon")

// span is a range of integers that includes zero.
type span struct {
	low  int64
	high uint64
}

func (s span) within(other span) bool { return s.low >= other.low && s.high <= other.high }

func spanOfType(t reflect.Type) span {
	if t.Kind() >= reflect.Uint {
		return span{0, math.MaxUint64 >> (64 - t.Bits())}
	}
	return span{math.MinInt64 >> (64 - t.Bits()), math.MaxInt64 >> (64 - t.Bits())}
}

// guard checks that data is exactly one MessagePack value, no deeper than
// maxDepth, whose every length is backed by bytes. The library would allocate
// whatever a length asks for. It returns the span of the integers in it.
func guard(data []byte) (integers span, err error) {
	owed := append(make([]uint64, 0, 16), 1) // values still to come, at each depth
	for len(owed) > 0 {
		if owed[len(owed)-1] == 0 {
			owed = owed[:len(owed)-1]
			continue
		}
		if owed[len(owed)-1]--; len(data) == 0 {
			return span{}, errCutShort
		}
		code := data[0]
		shape, ok := shapeOf(code)
		if !ok {
			return span{}, fmt.Errorf("0x%x starts no MessagePack value", code)
		}
		if data = data[1:]; len(data) < shape.width {
			return span{}, errCutShort
		}
		n := shape.n
		for _, b := range data[:shape.width] {
			n = n<<8 | uint64(b)
		}
		data = data[shape.width:]

		switch shape.counts {
		case signed:
			shift := 64 - 8*max(shape.width, 1)
			if value := int64(n) << shift >> shift; value < 0 {
				integers.low = min(integers.low, value)
				break
			}
			fallthrough
		case unsigned:
			integers.high = max(integers.high, n)
		case bytesToSkip:
			if n += shape.extra; n > uint64(len(data)) {
				return span{}, errCutShort
			}
			data = data[n:]
		case pairs:
			n *= 2
			fallthrough
		case values:
			if owed = append(owed, n); len(owed) > maxDepth+2 {
				return span{}, errors.New("the MessagePack is nested over 1000 deep")
			}
		}
	}
	if len(data) > 0 {
		return span{}, fmt.Errorf("%d bytes follow the MessagePack value", len(data))
	}
	return integers, nil
}

// meaning is what the number at the start of a value stands for.
type meaning uint8

const (
	unsigned meaning = iota
	signed
	bytesToSkip
	values
	pairs
)

type shape struct {
	counts meaning
	n      uint64 // the number, if the code holds it
	width  int    // or else how many bytes do
	extra  uint64 // an extension's type byte
}

func shapeOf(code byte) (shape, bool) {
	between := func(first, last byte) bool { return first <= code && code <= last }
	switch {
	case msgpcode.IsFixedNum(code):
		return shape{counts: signed, n: uint64(code)}, true
	case msgpcode.IsFixedMap(code):
		return shape{counts: pairs, n: uint64(code & msgpcode.FixedMapMask)}, true
	case msgpcode.IsFixedArray(code):
		return shape{counts: values, n: uint64(code & msgpcode.FixedArrayMask)}, true
	case msgpcode.IsFixedString(code):
		return shape{counts: bytesToSkip, n: uint64(code & msgpcode.FixedStrMask)}, true
	case code == msgpcode.Nil || code == msgpcode.False || code == msgpcode.True:
		return shape{counts: bytesToSkip}, true
	case between(msgpcode.Bin8, msgpcode.Bin32):
		return shape{counts: bytesToSkip, width: 1 << (code - msgpcode.Bin8)}, true
	case between(msgpcode.Ext8, msgpcode.Ext32):
		return shape{counts: bytesToSkip, width: 1 << (code - msgpcode.Ext8), extra: 1}, true
	case between(msgpcode.Float, msgpcode.Double):
		return shape{counts: bytesToSkip, n: 4 << (code - msgpcode.Float)}, true
	case between(msgpcode.Uint8, msgpcode.Uint64):
		return shape{counts: unsigned, width: 1 << (code - msgpcode.Uint8)}, true
	case between(msgpcode.Int8, msgpcode.Int64):
		return shape{counts: signed, width: 1 << (code - msgpcode.Int8)}, true
	case between(msgpcode.FixExt1, msgpcode.FixExt16):
		return shape{counts: bytesToSkip, n: 1 << (code - msgpcode.FixExt1), extra: 1}, true
	case between(msgpcode.Str8, msgpcode.Str32):
		return shape{counts: bytesToSkip, width: 1 << (code - msgpcode.Str8)}, true
	case between(msgpcode.Array16, msgpcode.Array32):
		return shape{counts: values, width: 2 << (code - msgpcode.Array16)}, true
	case between(msgpcode.Map16, msgpcode.Map32):
		return shape{counts: pairs, width: 2 << (code - msgpcode.Map16)}, true
	}
	return shape{}, false
}
