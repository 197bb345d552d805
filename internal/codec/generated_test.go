package codec

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// generator makes struct types and their values. It makes no value that has an
// equal twin, such as an empty slice, so that reflect.DeepEqual is the judge.
type generator struct{ *rand.Rand }

func pick[T any](g generator, from ...T) T { return from[g.IntN(len(from))] }

var leaves = [][]any{
	{true}, {"text", "<é>", "\xff"}, {int8(-128)}, {1, -70000}, {uint8(255)}, {uint64(math.MaxUint64)}, {int64(math.MinInt64)},
	{float32(2147483648), float32(0.1)}, {0.1, 1e300, math.Inf(-1)}, {[]byte{0, 255}}, {noon}, {someID}, {sku("tea")},
	{netip.MustParseAddr("10.0.0.1")}, {big.NewInt(1 << 62)}, {big.NewRat(2, 3)}, {sql.NullInt32{Int32: 1, Valid: true}},
	{optional[int]{4, true}}, {money{"EUR", 5}}, {rounded(1.5), rounded(1.25)}, {oneWay(1)}, {hidden{1}}, {point{1, 2}},
	{withUUID{someID, "name"}, withUUID{UUID: someID}}, {stamped{noon, "note"}}, {shadowing{Base{ID: 1}, 2}},
	{box[any]{int64(1)}, box[any]{[]any{"a", 0.5, map[string]any{"b": nil}}}},
}

// shape returns a type, and a function that makes values of it that are not zero.
func (g generator) shape(depth int) (reflect.Type, func() reflect.Value) {
	choice := g.IntN(10)
	if depth == 0 || choice < 4 {
		values := pick(g, leaves...)
		return reflect.TypeOf(values[0]), func() reflect.Value { return reflect.ValueOf(pick(g, values...)) }
	}
	if choice < 6 {
		return g.structure(depth)
	}
	inner, generate := g.shape(depth - 1)
	key := reflect.ValueOf(pick[any](g, "k", -1, someID, sku("s"), 0.5))
	var t reflect.Type
	var fill func(v reflect.Value)
	switch choice {
	case 6:
		t, fill = reflect.PointerTo(inner), func(v reflect.Value) { v.Set(addressable(generate()).Addr()) }
	case 7:
		t, fill = reflect.SliceOf(inner), func(v reflect.Value) { v.Set(reflect.Append(v, generate(), generate())) }
	case 8:
		t, fill = reflect.ArrayOf(2, inner), func(v reflect.Value) { v.Index(1).Set(generate()) }
	default:
		t, fill = reflect.MapOf(key.Type(), inner), func(v reflect.Value) {
			v.Set(reflect.MakeMap(v.Type()))
			v.SetMapIndex(key, generate())
		}
	}
	return t, func() reflect.Value {
		v := reflect.New(t).Elem()
		fill(v)
		return v
	}
}

func (g generator) structure(depth int) (reflect.Type, func() reflect.Value) {
	var fields []reflect.StructField
	var generators []func() reflect.Value
	for _, name := range g.Perm(5)[:1+g.IntN(4)] {
		field := reflect.StructField{Name: string(rune('A' + name)), Anonymous: depth > 1 && g.IntN(4) == 0}
		var generate func() reflect.Value
		if field.Anonymous {
			field.Type, generate = g.structure(depth - 1)
		} else {
			field.Type, generate = g.shape(depth - 1)
		}
		field.Tag = reflect.StructTag(fmt.Sprintf(`json:"%s%s"%s`, pick(g, "", "", "", "", "x", "a", "B"),
			pick(g, "", "", ",omitempty", ",omitempty", ",omitzero", ",string"), pick(g, "", "", "", ` msgpack:"m,omitempty"`)))
		fields, generators = append(fields, field), append(generators, generate)
	}
	t := reflect.StructOf(fields)
	return t, func() reflect.Value {
		v := reflect.New(t).Elem()
		for i, generate := range generators {
			if i == 0 || g.IntN(4) > 0 {
				v.Field(i).Set(generate())
			}
		}
		return v
	}
}

func survivesEncodingJSON(v reflect.Value) bool {
	got := reflect.New(v.Type())
	data, err := json.Marshal(v.Addr().Interface())
	return err == nil && json.Unmarshal(data, got.Interface()) == nil && reflect.DeepEqual(v.Interface(), got.Elem().Interface())
}

func TestGeneratedTypesComeBackEqualOrAreRefused(t *testing.T) {
	outcomes := map[string]int{}
	for seed := range uint64(3000) {
		_, generate := generator{rand.New(rand.NewPCG(seed, 1))}.structure(3)
		v := generate()
		for _, ext := range formats {
			got, err := through(t, ext, v.Interface())
			outcomes[fmt.Sprint(ext, " refused: ", err != nil)]++
			if err != nil {
				require.False(t, survivesEncodingJSON(v), "seed %d, %s: %v", seed, ext, err)
			} else {
				require.Equal(t, v.Interface(), got, "seed %d, %s", seed, ext)
			}
		}
	}
	assert.Len(t, outcomes, 4, "each format must both store and refuse some")
	t.Log(outcomes)
}
