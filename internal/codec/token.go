package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

var errTruncated = errors.New("the MessagePack ends too soon")

// kind is a MessagePack type.
type kind uint8

const (
	kindNil kind = iota
	kindBool
	kindUint
	kindInt // always negative
	kindFloat32
	kindFloat64
	kindString
	kindBytes
	kindExt
	kindArray
	kindMap
)

func (k kind) String() string {
	return [...]string{"nil", "a boolean", "an integer", "an integer", "a float", "a float", "a string", "bytes",
		"an extension value", "an array", "a map"}[k]
}

// token is a whole MessagePack value, or the header of an array or a map.
type token struct {
	kind kind
	ext  int8   // the type of an extension value
	n    uint64 // the bits of a number or boolean, or a length
	data []byte // the content of a string, bytes or an extension value
}

// children returns how many values follow the token as its content.
func (t token) children() uint64 {
	switch t.kind {
	case kindArray:
		return t.n
	case kindMap:
		return 2 * t.n
	}
	return 0
}

func (t token) isInteger() bool { return t.kind == kindUint || t.kind == kindInt }
func (t token) isFloat() bool   { return t.kind == kindFloat32 || t.kind == kindFloat64 }

// float returns any number as the nearest float64.
func (t token) float() float64 {
	switch t.kind {
	case kindUint:
		return float64(t.n)
	case kindInt:
		return float64(int64(t.n))
	case kindFloat32:
		return float64(math.Float32frombits(uint32(t.n)))
	}
	return math.Float64frombits(t.n)
}

// time returns the token's time in UTC, if it is a valid timestamp.
func (t token) time() (time.Time, bool) {
	const timestampExt = -1
	var seconds, nanos uint64
	switch {
	case t.kind != kindExt || t.ext != timestampExt:
		return time.Time{}, false
	case len(t.data) == 4:
		seconds = uint64(binary.BigEndian.Uint32(t.data))
	case len(t.data) == 8:
		both := binary.BigEndian.Uint64(t.data)
		seconds, nanos = both&(1<<34-1), both>>34
	case len(t.data) == 12:
		seconds, nanos = binary.BigEndian.Uint64(t.data[4:]), uint64(binary.BigEndian.Uint32(t.data))
	default:
		return time.Time{}, false
	}
	return time.Unix(int64(seconds), int64(nanos)).UTC(), nanos < 1e9
}

// readToken returns the first token of data, and what follows it.
func readToken(data []byte) (t token, rest []byte, err error) {
	if len(data) == 0 {
		return t, nil, errTruncated
	}
	h := headers[data[0]]
	if !h.valid {
		return t, nil, fmt.Errorf("0x%x starts no MessagePack value", data[0])
	}
	if len(data) <= h.width {
		return t, nil, errTruncated
	}
	t.kind, t.n, rest = h.kind, bigEndian(uint64(h.n), data[1:1+h.width]), data[1+h.width:]
	switch t.kind {
	case kindInt:
		shift := 64 - 8*max(h.width, 1)
		t.n = uint64(int64(t.n) << shift >> shift)
		if int64(t.n) >= 0 {
			t.kind = kindUint
		}
	case kindExt:
		if len(rest) == 0 {
			return t, nil, errTruncated
		}
		t.ext, rest = int8(rest[0]), rest[1:]
		fallthrough
	case kindString, kindBytes:
		if t.n > uint64(len(rest)) {
			return t, nil, errTruncated
		}
		t.data, rest = rest[:t.n], rest[t.n:]
	}
	return t, rest, nil
}

// bigEndian appends bytes to n as its less significant digits.
func bigEndian(n uint64, digits []byte) uint64 {
	for _, b := range digits {
		n = n<<8 | uint64(b)
	}
	return n
}

// validateMsgpack checks that data is exactly one value, no deeper than maxDepth, and that no length
// points past its end.
func validateMsgpack(data []byte) error {
	remaining := append(make([]uint64, 0, 16), 1) // values still to come, at each depth
	for len(remaining) > 0 {
		if remaining[len(remaining)-1] == 0 {
			remaining = remaining[:len(remaining)-1]
			continue
		}
		remaining[len(remaining)-1]--
		t, rest, err := readToken(data)
		if err != nil {
			return err
		}
		data = rest
		if t.kind == kindArray || t.kind == kindMap {
			remaining = append(remaining, t.children())
		}
		if len(remaining) > maxDepth+2 {
			return errors.New("the MessagePack is nested over 1000 deep")
		}
	}
	if len(data) > 0 {
		return fmt.Errorf("%d bytes follow the MessagePack value", len(data))
	}
	return nil
}

// scanner reads MessagePack that is known to be valid.
type scanner struct{ rest []byte }

func (s *scanner) next() (t token) {
	t, s.rest, _ = readToken(s.rest) // valid data has no errors
	return t
}

// skip advances past one whole value, and returns its encoding.
func (s *scanner) skip() []byte {
	start := s.rest
	for remaining := uint64(1); remaining > 0; remaining-- {
		remaining += s.next().children()
	}
	return start[:len(start)-len(s.rest)]
}

// header is what the first byte of a value says.
type header struct {
	valid bool
	kind  kind
	n     byte // the token's number, if the byte holds it
	width int  // or else how many bytes do
}

var headers = func() (all [256]header) {
	// In these ranges of codes, the low bits are the number.
	fixed := func(k kind, first, last, mask byte) {
		for code := int(first); code <= int(last); code++ {
			all[code] = header{valid: true, kind: k, n: byte(code) & mask}
		}
	}
	fixed(kindInt, 0, msgpcode.PosFixedNumHigh, 0xff)
	fixed(kindInt, msgpcode.NegFixedNumLow, 0xff, 0xff)
	fixed(kindMap, msgpcode.FixedMapLow, msgpcode.FixedMapHigh, msgpcode.FixedMapMask)
	fixed(kindArray, msgpcode.FixedArrayLow, msgpcode.FixedArrayHigh, msgpcode.FixedArrayMask)
	fixed(kindString, msgpcode.FixedStrLow, msgpcode.FixedStrHigh, msgpcode.FixedStrMask)
	fixed(kindNil, msgpcode.Nil, msgpcode.Nil, 0)
	fixed(kindBool, msgpcode.False, msgpcode.True, 1)
	for code := msgpcode.FixExt1; code <= msgpcode.FixExt16; code++ {
		all[code] = header{valid: true, kind: kindExt, n: 1 << (code - msgpcode.FixExt1)}
	}
	// In these, the number follows, and its width doubles from each code to the next.
	sized := func(k kind, first, last byte, width int) {
		for code := first; code <= last; code++ {
			all[code] = header{valid: true, kind: k, width: width << (code - first)}
		}
	}
	sized(kindBytes, msgpcode.Bin8, msgpcode.Bin32, 1)
	sized(kindExt, msgpcode.Ext8, msgpcode.Ext32, 1)
	sized(kindFloat32, msgpcode.Float, msgpcode.Float, 4)
	sized(kindFloat64, msgpcode.Double, msgpcode.Double, 8)
	sized(kindUint, msgpcode.Uint8, msgpcode.Uint64, 1)
	sized(kindInt, msgpcode.Int8, msgpcode.Int64, 1)
	sized(kindString, msgpcode.Str8, msgpcode.Str32, 1)
	sized(kindArray, msgpcode.Array16, msgpcode.Array32, 2)
	sized(kindMap, msgpcode.Map16, msgpcode.Map32, 2)
	return all
}()
