package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type order struct {
	sync.Mutex
	ID     string `json:"id"`
	Secret string `json:"-"`
	Hook   func() `json:"-"`
	Count  int8   `json:"n" msgpack:"count"`
	At     time.Time
	Extra  map[string]any
	Raw    []byte
}

type (
	hidden  struct{ n int }
	named   struct{ n int }
	instant time.Time
	stamped struct {
		time.Time
		Note string
	}
	ring struct{ Next *ring }
)

func (n named) String() string { return string(rune('a' + n.n)) }

var noon = time.Date(2027, 1, 2, 12, 0, 0, 5, time.UTC)

func TestFormatFollowsTheValue(t *testing.T) {
	for _, c := range []struct {
		value     any
		choice    Choice
		ext, data string
	}{
		{"é\xff", Choice{JSON: true}, "txt", "é\xff"},
		{[]byte{0}, Choice{}, "bin", "\x00"},
		{[]byte{0}, Choice{Ext: "png"}, "png", "\x00"},
		{json.RawMessage(`{ }`), Choice{}, "json", "{ }"},
		{map[string]int{"<": 1}, Choice{JSON: true}, "json", `{"<":1}` + "\n"},
		{map[string]any{"b": 1, "a": nil}, Choice{}, "msgpack", "\x82\xa1a\xc0\xa1b\x01"},
		{named{1}, Choice{}, "txt", "b"},
		{big.NewInt(12), Choice{}, "txt", "12"},
		{netip.MustParseAddr("::1"), Choice{}, "txt", "::1"},
		{"text", Choice{Keep: "md"}, "md", "text"},
		{"text", Choice{Keep: "json"}, "txt", "text"},
		{"[1]", Choice{Keep: "json"}, "json", "[1]"},
		{7, Choice{Keep: "json"}, "json", "7\n"},
		{7, Choice{Keep: "md"}, "msgpack", "\x07"},
	} {
		e, err := Encode(c.value, c.choice)
		require.NoError(t, err)
		assert.Equal(t, Encoded{Ext: c.ext, Data: []byte(c.data)}, e)
	}
}

func TestLossIsRefused(t *testing.T) {
	loop, self := new(ring), map[string]any{}
	loop.Next, self["self"] = loop, self
	for part, value := range map[string]any{
		"codec.hidden":            hidden{1},
		"*errors.errorString":     errors.New("x"),
		"codec.instant":           instant(noon),
		"*codec.ring":             loop,
		"map[string]interface {}": self,
		`map[string]func()["f"]`:  map[string]func(){"f": nil},
		"struct { P chan int }.P": struct{ P chan int }{},
		"the value":               json.RawMessage("{"),
	} {
		for _, choice := range []Choice{{}, {JSON: true}} {
			_, err := Encode(value, choice)
			var refusal *UnserializableError
			require.ErrorAs(t, err, &refusal, part)
			assert.Equal(t, part, refusal.Part)
		}
	}
	for _, value := range []any{stamped{noon, "lost"}, &stamped{noon, "lost"}, []string{"\xff"}, math.NaN()} {
		_, err := Encode(value, Choice{JSON: true})
		require.ErrorIs(t, err, ErrUnserializable, "%v", value)
	}
	_, err := Encode(7, Choice{Ext: "png"})
	require.ErrorIs(t, err, ErrUnserializable)
}

func TestRoundTrip(t *testing.T) {
	for _, ext := range []string{Msgpack, JSON} {
		e, err := Encode(&order{ID: "a", Secret: "s", Count: -3, At: noon, Extra: map[string]any{"n": []any{200, 1<<53 + int64(1), 0.5}}}, Choice{Ext: ext})
		require.NoError(t, err)
		var got order
		require.NoError(t, Decode(ext, e.Data, &got))
		assert.Equal(t, &order{ID: "a", Count: -3, At: noon, Extra: map[string]any{"n": []any{int64(200), 1<<53 + int64(1), 0.5}}}, &got)
	}
}

func TestNumbersThatDoNotFitAreErrors(t *testing.T) {
	for _, c := range []struct{ value, into any }{
		{map[string]int{"count": 300}, new(order)},
		{[]int{-1}, new([]uint64)},
		{uint64(math.MaxUint64), new(int64)},
	} {
		e, err := Encode(c.value, Choice{})
		require.NoError(t, err)
		require.ErrorContains(t, Decode(Msgpack, e.Data, c.into), "does not fit")
	}
	e, err := Encode(map[string]int{"count": 3, "unknown": 300}, Choice{})
	require.NoError(t, err)
	require.NoError(t, Decode(Msgpack, e.Data, new(order)))
}

func TestEditingAsJSONKeepsTypes(t *testing.T) {
	old, err := Encode(map[string]any{"raw": []byte{255}, "at": noon, "by": map[int]float64{7: 1}, "small": float32(0.1)}, Choice{})
	require.NoError(t, err)
	var text json.RawMessage
	require.NoError(t, Decode(Msgpack, old.Data, &text))
	assert.JSONEq(t, `{"raw":"/w==","at":"2027-01-02T12:00:00.000000005Z","by":{"7":1},"small":0.1}`, string(text))
	back, err := Encode(text, Choice{Keep: Msgpack, Old: old.Data})
	require.NoError(t, err)
	assert.Equal(t, old, back)
}

func TestTextDecodesAsPeopleTypeIt(t *testing.T) {
	var n int
	require.NoError(t, Decode(Text, []byte("\ufeff 41\r\n"), &n))
	assert.Equal(t, 41, n)
	require.NoError(t, Decode(JSON, []byte("\ufeff42\r\n"), &n))
	assert.Equal(t, 42, n)
	require.ErrorContains(t, Decode(Text, []byte("x"), new(order)), "decodes into a string or bytes")
}

var damagedMsgpack = [][]byte{
	{}, {0xc1}, {0xdd, 0xff, 0xff, 0xff, 0xff}, {0xdf, 0xff, 0xff, 0xff, 0xff}, {0xc6, 0xff, 0xff, 0xff, 0xff}, {0xd7, 0xff},
	make([]byte, 64), append(bytes.Repeat([]byte{0x91}, 1<<16), 0),
}

func TestGuardRefusesDamage(t *testing.T) {
	for _, data := range damagedMsgpack {
		var malformed *MalformedError
		require.ErrorAs(t, Decode(Msgpack, data, new(any)), &malformed)
	}
}

// FuzzMsgpack checks that no bytes crash a decode, that valid ones pass through
// JSON unchanged, and that what decodes can be stored again as the same value.
func FuzzMsgpack(f *testing.F) {
	whole, err := Encode(&order{ID: "a", At: noon, Raw: []byte{1}, Extra: map[string]any{"x": []any{-200, 1.5, true}}}, Choice{})
	require.NoError(f, err)
	for _, seed := range append(damagedMsgpack[:len(damagedMsgpack)-1:len(damagedMsgpack)-1], whole.Data, []byte("\x81\xa2At\xc0"), []byte("\x81\x90\x00")) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_ = Decode(Msgpack, data, new(order))
		_ = Decode(Msgpack, data, new(library))
		if Validate(Msgpack, data) == nil {
			require.Equal(t, data, edited(t, data, "", ""))
		}
		var value, again any
		if Decode(Msgpack, data, &value) != nil {
			return
		}
		stored, _, err := pack(reflect.ValueOf(&value).Elem(), nil)
		if errors.Is(err, errTooDeep) {
			return
		}
		require.NoError(t, err)
		require.NoError(t, Decode(Msgpack, stored, &again))
		require.Equal(t, reflect.TypeOf(value), reflect.TypeOf(again))
	})
}
