package index

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"time"
)

// Tuple is some fields, encoded so that tuples sort as their fields do. A tuple starts
// with the text of any shorter one that has the same first fields.
type Tuple struct {
	Text  string
	kinds string // one for each field
	Blank bool   // a field is nil or empty text
}

// The kinds of field, which are also the first bytes of their encodings.
const (
	kindNil = iota + 1
	kindBool
	kindNumber
	kindTime
	kindText
)

var kindNames = [...]string{kindNil: "nil", kindBool: "a bool", kindNumber: "a number", kindTime: "a time", kindText: "text"}

var timeType = reflect.TypeFor[time.Time]()

// Encode returns the tuple of some fields. Without any, its text is empty.
func Encode(fields ...any) (Tuple, error) {
	var t Tuple
	text, kinds := make([]byte, 0, 64), make([]byte, 0, 8)
	for _, field := range fields {
		start := len(text)
		v := reflect.ValueOf(field)
		for v.Kind() == reflect.Pointer {
			v = v.Elem()
		}
		switch kind := v.Kind(); {
		case !v.IsValid():
			text, t.Blank = append(text, kindNil), true
		case kind == reflect.Bool && v.Bool():
			text = append(text, kindBool, 1)
		case kind == reflect.Bool:
			text = append(text, kindBool, 0)
		case v.CanInt():
			text = appendInteger(text, v.Int() < 0, uint64(v.Int()))
		case v.CanUint():
			text = appendInteger(text, false, v.Uint())
		case v.CanFloat():
			text = appendNumber(text, v.Float(), 0)
		case kind == reflect.String:
			text, t.Blank = appendText(text, v.String()), t.Blank || v.Len() == 0
		case (kind == reflect.Slice || kind == reflect.Array) && v.Type().Elem().Kind() == reflect.Uint8:
			bytes := make([]byte, v.Len())
			for i := range bytes {
				bytes[i] = byte(v.Index(i).Uint())
			}
			text, t.Blank = appendText(text, string(bytes)), t.Blank || v.Len() == 0
		case v.CanConvert(timeType):
			at, _ := reflect.TypeAssert[time.Time](v.Convert(timeType))
			text = binary.BigEndian.AppendUint64(append(text, kindTime), uint64(at.Unix())^1<<63)
			text = binary.BigEndian.AppendUint32(text, uint32(at.Nanosecond()))
		default:
			return Tuple{}, fmt.Errorf("a field of an index must be text, bytes, a number, a bool, a time or nil, and not %T", field)
		}
		kinds = append(kinds, text[start])
	}
	t.Text, t.kinds = string(text), string(kinds)
	return t, nil
}

// appendInteger takes a negative integer in two's complement.
func appendInteger(to []byte, negative bool, bits uint64) []byte {
	if negative {
		bits = -bits
	}
	// A float has 53 bits. The rest of a larger integer follows it.
	var rest uint64
	if bits >= 1<<53 {
		_, exponent := math.Frexp(float64(bits >> 11))
		rest = bits & (1<<(exponent+11-53) - 1)
	}
	if negative {
		return appendNumber(to, -float64(bits-rest), -int16(rest))
	}
	return appendNumber(to, float64(bits-rest), int16(rest))
}

// appendNumber encodes f+rest, where rest is less than the distance to the next float.
func appendNumber(to []byte, f float64, rest int16) []byte {
	bits := math.Float64bits(f) | 1<<63
	if math.IsNaN(f) {
		bits = math.MaxUint64
	} else if f < 0 {
		bits = ^bits
	}
	return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint64(append(to, kindNumber), bits), uint16(rest)^1<<15)
}

func appendText(to []byte, text string) []byte {
	to = append(to, kindText)
	for _, b := range []byte(text) {
		to = append(to, b)
		if b == 0 {
			to = append(to, 0xff)
		}
	}
	return append(to, 0, 1)
}
