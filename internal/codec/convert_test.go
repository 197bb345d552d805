package codec

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func shown(t *testing.T, data []byte) string {
	t.Helper()
	var text json.RawMessage
	require.NoError(t, Decode(Msgpack, data, &text))
	return string(text)
}

// edit is "get | sed s/from/to/ | put".
func edit(t *testing.T, data []byte, from, to string) ([]byte, error) {
	t.Helper()
	e, err := Encode(json.RawMessage(strings.Replace(shown(t, data), from, to, 1)), Choice{Keep: Msgpack, Old: data})
	return e.Data, err
}

func edited(t *testing.T, data []byte, from, to string) []byte {
	t.Helper()
	data, err := edit(t, data, from, to)
	require.NoError(t, err)
	return data
}

func packed(t *testing.T, value any) []byte {
	t.Helper()
	e, err := Encode(value, Choice{Ext: Msgpack})
	require.NoError(t, err)
	return e.Data
}

func TestAnyMessagePackIsShownAndSurvivesAnEditBesideIt(t *testing.T) {
	for want, data := range map[string]string{
		`2147483648`:                                "\xca\x4f\x00\x00\x00",
		`{"1":true,"1 (2)":false}`:                  "\x82\x01\xc2\xa11\xc3",
		`{"a":1,"a (2)":2}`:                         "\x82\xa1a\x01\xa1a\x02",
		`["NaN","-Infinity",-0]`:                    "\x93\xca\x7f\xc0\x00\x01\xca\xff\x80\x00\x00\xca\x80\x00\x00\x00",
		`{"$ext":5,"base64":"AQI="}`:                "\xd5\x05\x01\x02",
		`{"$ext":-1,"base64":"AQ=="}`:               "\xd4\xff\x01",
		`{"[1]":2,"null":3}`:                        "\x82\x91\x01\x02\xc0\x03",
		"\"a\ufffd\"":                               "\xa2a\xff",
		`[1,1]`:                                     "\x92\xcf\x00\x00\x00\x00\x00\x00\x00\x01\x01",
		`"36812-02-20T00:36:16Z"`:                   "\xc7\x0c\xff\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00",
		`{"` + someID.String() + `":1}`:             string(byLibrary(t, map[uuid.UUID]int{someID: 1})),
		`["` + someID.String() + `","12.50","::1"]`: string(packed(t, []any{someID, newDecimal("12.50"), someLibrary().IP})),
	} {
		assert.Equal(t, want, shown(t, []byte(data)))
		assert.Equal(t, data, string(edited(t, []byte(data), "", "")))
		assert.Equal(t, "\x82\xa1z"+data+"\xa1n\x02", string(edited(t, []byte("\x82\xa1z"+data+"\xa1n\x01"), `"n":1`, `"n":2`)))
	}
}

func TestAnEditKeepsTheType(t *testing.T) {
	for _, c := range []struct {
		old      any
		from, to string
		want     any
	}{
		{float32(1), "1", "2147483648", float32(2147483648)},
		{float32(1), "1", "0.1", float32(0.1)},
		{float32(1), "1", "16777217", 16777217.0},
		{float32(1), "1", "1e300", 1e300},
		{1.0, "1", `"Infinity"`, math.Inf(1)},
		{[]any{[]byte{1}, "abcd"}, `"AQ==",`, "", []any{"abcd"}},
		{[]any{1, 1.0}, "]", ",2]", []any{1, 1.0, 2.0}},
		{map[int]float64{1: 1}, "}", `,"2":2}`, map[int]float64{1: 1, 2: 2}},
		{map[int]int{1: 1}, "}", `,"02":2}`, map[any]int{1: 1, "02": 2}},
		{map[bool]int{false: 1}, "false", "true", map[bool]int{true: 1}},
		{map[[16]byte]int{{}: 1}, uuid.Nil.String(), someID.String(), map[[16]byte]int{someID: 1}},
	} {
		assert.Equal(t, packed(t, c.want), edited(t, packed(t, c.old), c.from, c.to), "%v", c)
	}
	assert.Equal(t, "\xd5\x05\x01\x03", string(edited(t, []byte("\xd5\x05\x01\x02"), "AQI=", "AQM=")))
}

func TestAnInexactEditIsRefused(t *testing.T) {
	for _, c := range [][3]string{
		{"\x01", "1", "18446744073709551617"},
		{"\x01", "1", "0.1234567890123456789012"},
		{"\x01", "1", "1e999"},
		{"\x01", "1", "1e-999"},
		{"\xa2a\xff", "a", "b"},
		{"\xa1a", "a", "\xff"},
		{"\xd5\x05\x01\x02", "5", "500"},
		{"\x92\xa4AQ==\xc4\x01\x01", `"AQ==",`, ""},
	} {
		_, err := edit(t, []byte(c[0]), c[1], c[2])
		assert.ErrorIs(t, err, ErrUnserializable, "%q", c)
	}
}
