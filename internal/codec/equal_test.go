package codec

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
)

var formats = []string{Msgpack, JSON}

// through stores a value in a format, and reads it back into its own type.
func through(t *testing.T, ext string, value any) (any, error) {
	t.Helper()
	e, err := Encode(value, Choice{Ext: ext})
	if err != nil {
		require.ErrorIs(t, err, ErrUnserializable)
		return nil, err
	}
	got := reflect.New(reflect.TypeOf(value))
	require.NoError(t, Decode(ext, e.Data, got.Interface()), "%s: %#v", ext, value)
	return got.Elem().Interface(), nil
}

func comesBack(t *testing.T, ext string, value, want any) {
	t.Helper()
	got, err := through(t, ext, value)
	if assert.NoError(t, err, "%s: %#v", ext, value) {
		assert.Equal(t, want, got, ext)
	}
}

func isRefused(t *testing.T, ext string, value any) {
	t.Helper()
	_, err := through(t, ext, value)
	assert.Error(t, err, "%s: %#v", ext, value)
}

// placed returns a value in each of the places that it can have in another.
func placed[T any](v T) []any {
	return []any{
		box[T]{v}, &box[*T]{&v}, omitting[T]{v}, zeroing[T]{v}, omitting[*T]{&v}, embedding[T]{box: box[T]{v}},
		[]T{v, v}, [1]T{v}, map[string]T{"k": v}, map[int][]T{-1: {v}}, optional[T]{v, true}, sql.Null[T]{V: v, Valid: true},
	}
}

func TestCommonTypesComeBackInEveryPlace(t *testing.T) {
	huge := new(big.Int).Lsh(big.NewInt(3), 100)
	for _, values := range [][]any{
		placed(someLibrary()), placed(netip.MustParseAddr("fe80::1%eth0")), placed(netip.MustParseAddrPort("1.2.3.4:5")),
		placed(net.ParseIP("1.2.3.4")), placed(url.URL{Scheme: "https", Host: "h", Path: "no-slash"}),
		placed(huge), placed(big.NewRat(-1, 3)), placed(someID), placed(uuid.NullUUID{UUID: someID, Valid: true}),
		placed(noon), placed(time.Minute), placed(sql.NullString{String: "s", Valid: true}), placed(sql.NullInt64{Int64: 1}),
		placed(json.Number("1.000000000000000000001")), placed(json.RawMessage(`[1.10]`)), placed(newDecimal("-1.50")),
		placed(money{"EUR", 5}), placed(timeout{time.Second}), placed(set{map[string]bool{"a": true, "b": true, "c": true}}),
		placed(sku("tea")), placed(uintptr(7)), placed(uint64(math.MaxUint64)), placed(float32(0.1)), placed([3]byte{1, 2, 3}),
		placed(map[netip.Addr]int{netip.IPv6Loopback(): 1}), placed(map[time.Time]int{noon: 1}), placed(struct{ base }{base{"x"}}),
		placed(struct {
			Dash int `json:"-,"` //nolint:staticcheck // the name is a dash
			Text int `json:"a:b,string"`
		}{1, 2}),
	} {
		for _, value := range values {
			for _, ext := range formats {
				comesBack(t, ext, value, value)
			}
		}
	}
}

func TestWhatJSONWouldLoseIsRefusedThereAndWholeInMessagePack(t *testing.T) {
	for _, value := range []any{
		withUUID{someID, "name"}, withDecimal{newDecimal("1.5"), "name"}, []stamped{{noon, "note"}},
		shadowing{Base{1, "n"}, 2}, twoIDs{Base{ID: 1}, Other{2}}, struct{ *base }{&base{"x"}}, tree{&tree{Name: "inner"}, "outer"},
		box[rounded]{1.25}, box[oneWay]{3}, map[string]big.Int{"k": *big.NewInt(7)}, box[*big.Float]{big.NewFloat(0.1)},
		box[string]{"\xff"}, map[string]int{"\xff": 1}, box[float64]{math.Inf(1)}, map[Other]bool{{1}: true},
		box[url.URL]{url.URL{Scheme: "https", Host: "h", User: url.UserPassword("u", "p")}},
	} {
		isRefused(t, JSON, value)
		comesBack(t, Msgpack, value, value)
	}
	isRefused(t, JSON, box[time.Time]{noon.In(time.FixedZone("LMT", 3208))})
}

func TestWhatBothWouldLoseIsRefused(t *testing.T) {
	var filled sync.Map
	filled.Store(1, 2)
	for _, value := range []any{
		&locked{n: 1}, box[*sync.Map]{&filled}, box[fmt.Stringer]{time.Second}, box[any]{hidden{1}},
		[]any{[]any{box[any]{box[hidden]{hidden{1}}}}}, box[any]{map[Other]int{{1}: 1}}, map[any]int{1: 1, uint(1): 2},
		map[time.Time]int{noon: 1, noon.In(time.FixedZone("", 0)): 2}, box[*strings.Builder]{builderOf("x")},
	} {
		for _, ext := range formats {
			isRefused(t, ext, value)
		}
	}
	_, err := Encode([]withUUID{{someID, "name"}}, Choice{JSON: true})
	require.EqualError(t, err, "cannot store []codec.withUUID[0].Name: it would not come back equal")
}

func builderOf(text string) *strings.Builder {
	b := new(strings.Builder)
	b.WriteString(text)
	return b
}

func TestWhatCountsAsEqual(t *testing.T) {
	for _, ext := range formats {
		comesBack(t, ext, &cached{Name: "n", Skip: 1, cache: map[string]int{"a": 1}}, &cached{Name: "n"})
		// The embedded pointer makes each of these go through the comparison.
		comesBack(t, ext, embedding[*[]int]{box: box[*[]int]{new([]int)}}, embedding[*[]int]{})
		comesBack(t, ext, embedding[omitting[[]int]]{box: box[omitting[[]int]]{omitting[[]int]{[]int{}}}}, embedding[omitting[[]int]]{})
		comesBack(t, ext, embedding[any]{box: box[any]{[]any{int8(1), &Base{ID: 2}, someID, sku("s"), []int(nil)}}},
			embedding[any]{box: box[any]{[]any{int64(1), map[string]any{"ID": int64(2)}, someID.String(), "s", nil}}})
		comesBack(t, ext, box[net.IP]{net.IP{1, 2, 3, 4}}, box[net.IP]{net.ParseIP("1.2.3.4")})
		for _, value := range []any{
			library{}, library{At: time.Now(), Raw: json.RawMessage("[ 1 ]")}, map[time.Time]int{time.Now(): 1},
			embedding[any]{box: box[any]{[]any{3.0, float32(0.1), 1e20, float64(1 << 63), time.Now(), []byte{1}}}},
		} {
			_, err := through(t, ext, value)
			assert.NoError(t, err, ext)
		}
	}
	comesBack(t, JSON, []any{new(big.Int).Add(new(big.Int).Lsh(big.NewInt(3), 64), big.NewInt(1))},
		[]any{json.Number("55340232221128654849")})
	got, err := through(t, Msgpack, embedding[float64]{box: box[float64]{math.NaN()}})
	require.NoError(t, err)
	assert.True(t, math.IsNaN(got.(embedding[float64]).V))
}

type gauge struct {
	Name  string
	Value float64
}

func (g gauge) String() string { return g.Name }

func TestTheTextFallbackGoesByType(t *testing.T) {
	type borrowing struct {
		uuid.UUID
		F func()
	}
	for value, choice := range map[any]Choice{
		gauge{"g", math.NaN()}:      {JSON: true},
		named{1}:                    {Into: reflect.TypeFor[named]()},
		named{2}:                    {Into: reflect.TypeFor[any]()},
		time.Second:                 {Into: reflect.TypeFor[time.Duration](), Ext: Text},
		time.Minute:                 {Into: reflect.TypeFor[fmt.Stringer]()},
		&borrowing{someID, t.Fail}:  {},
		withUUID{someID, "name"}:    {Ext: Text},
		bytes.NewBufferString("in"): {Into: reflect.TypeFor[*bytes.Buffer]()},
	} {
		_, err := Encode(value, choice)
		assert.ErrorIs(t, err, ErrUnserializable, "%#v", value)
	}
	e, err := Encode(named{0}, Choice{Keep: Msgpack})
	require.NoError(t, err)
	assert.Equal(t, Encoded{Ext: Text, Data: []byte("a")}, e)
}

func TestTextDecodesIntoAStringWhateverItsType(t *testing.T) {
	text := "tea"
	for _, value := range []any{sku(text), &text} {
		for _, choice := range []Choice{{}, {JSON: true}, {Ext: Msgpack}, {Keep: JSON}, {Keep: Msgpack}} {
			e, err := Encode(value, choice)
			require.NoError(t, err)
			var plain string
			var defined sku
			require.NoError(t, Decode(e.Ext, e.Data, &plain))
			require.NoError(t, Decode(e.Ext, e.Data, &defined))
			assert.Equal(t, []string{text, text}, []string{plain, string(defined)})
		}
	}
	e, err := Encode("7", Choice{Keep: Msgpack}) // as MessagePack, that is 55
	require.NoError(t, err)
	assert.Equal(t, Text, e.Ext)
}

func TestNoNumberIsCutDown(t *testing.T) {
	for _, c := range []struct{ value, into any }{
		{omitting[int]{256}, new(omitting[uint8])},
		{omitting[int]{-1}, new(omitting[*uint])},
		{map[int]string{256: "a"}, new(map[uint8]string)},
		{map[int][]int{1: {1 << 16}}, new(map[int][]int16)},
		{[]int{256}, new([1]uint8)},
		{box[float64]{1e300}, new(box[float32])},
		{box[float64]{1.5}, new(box[int])},
	} {
		for _, ext := range formats {
			e, err := Encode(c.value, Choice{Ext: ext})
			require.NoError(t, err)
			assert.Error(t, Decode(ext, e.Data, c.into), "%s: %v", ext, c.value)
		}
	}
}

func TestEqualMapsGiveEqualBytes(t *testing.T) {
	value := struct {
		ByText map[string]int
		ByID   map[int]bool
	}{map[string]int{}, map[int]bool{}}
	for i := range 50 {
		value.ByText[fmt.Sprint(i)], value.ByID[i-25] = i, true
	}
	first, err := Encode(value, Choice{})
	require.NoError(t, err)
	second, err := Encode(value, Choice{})
	require.NoError(t, err)
	assert.Equal(t, first, second)
}

// byLibrary encodes a value as the MessagePack library does, which is what stores of format 1 hold.
func byLibrary(t *testing.T, value any) []byte {
	t.Helper()
	var buf bytes.Buffer
	encoder := msgpack.NewEncoder(&buf)
	encoder.SetCustomStructTag(JSON)
	encoder.UseCompactInts(true)
	require.NoError(t, encoder.EncodeValue(addressable(reflect.ValueOf(value))))
	return buf.Bytes()
}

func TestWhatTheLibraryWroteDecodes(t *testing.T) {
	all := box[library]{someLibrary()}
	all.V.Addr = netip.Addr{} // which the library omits
	type tagged struct {
		Base  `json:"base"`
		Other `msgpack:",noinline"`
		A, B  string `msgpack:",intern"`
		C     string `json:"dc:title"`
	}
	type asArray struct {
		_msgpack struct{} `msgpack:",as_array"` //nolint:unused // read by reflection
		Base
		N int
	}
	for _, value := range []any{
		all, box[netip.Addr]{netip.IPv6Loopback()}, twoIDs{Base{ID: 1}, Other{2}}, shadowing{ID: 2}, struct{ time.Time }{noon},
		tagged{Base{1, "n"}, Other{2}, "again", "again", "again"}, asArray{Base: Base{1, "n"}, N: 2}, sku("tea"),
		struct{ base }{base{"x"}}, box[rounded]{1.5}, money{Currency: "EUR"}, []time.Time{{}, time.Unix(1, 0).UTC(), noon},
	} {
		got := reflect.New(reflect.TypeOf(value))
		require.NoError(t, Decode(Msgpack, byLibrary(t, value), got.Interface()), "%#v", value)
		assert.Equal(t, value, got.Elem().Interface())
	}
	var failure box[error]
	require.NoError(t, Decode(Msgpack, byLibrary(t, box[error]{url.EscapeError("%")}), &failure))
	assert.EqualError(t, failure.V, `invalid URL escape "%"`)
}

func BenchmarkCodec(b *testing.B) {
	type line struct {
		SKU   string
		Count int
		Price float64
	}
	type plain struct {
		ID    string `json:"id"`
		At    time.Time
		Lines []line
		Tags  map[string]any
	}
	type checked struct {
		Order plain
		ID    uuid.UUID
		From  netip.Addr
	}
	order := plain{"A17", noon, []line{{"tea", 2, 3.5}, {"cup", 1, 9}, {"pot", 1, 24}}, map[string]any{"gift": true, "by": "ann"}}
	for name, value := range map[string]any{"plain": order, "checked": checked{order, someID, netip.IPv6Loopback()}} {
		for _, ext := range formats {
			e, err := Encode(value, Choice{Ext: ext})
			require.NoError(b, err)
			b.Run("encode/"+name+"/"+ext, func(b *testing.B) {
				for b.Loop() {
					_, _ = Encode(value, Choice{Ext: ext})
				}
			})
			b.Run("decode/"+name+"/"+ext, func(b *testing.B) {
				for b.Loop() {
					_ = Decode(ext, e.Data, reflect.New(reflect.TypeOf(value)).Interface())
				}
			})
		}
	}
}
