package codec

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// olderRow is a type as a program knows it that has not been upgraded.
type olderRow struct {
	Name    string                  `json:"name,omitempty"`
	Home    olderPart               `json:"home,omitzero" msgpack:"home,omitempty"`
	Work    *olderPart              `json:"work,omitempty"`
	ByName  map[string]olderPart    `json:"byName,omitempty"`
	ByID    map[uuid.UUID]olderPart `json:"byID,omitempty"`
	Lines   []olderPart             `json:"lines,omitempty"`
	Next    *olderRow               `json:"next,omitempty"`
	Any     any                     `json:"any,omitempty"`
	Secret  string                  `json:"-"`
	private string
}

type olderPart struct {
	N int `json:"n,omitempty"`
}

var olderRowType = reflect.TypeFor[olderRow]()

func storedAs(t testing.TB, ext, text string) Encoded {
	t.Helper()
	e, err := Encode(json.RawMessage(text), Choice{Ext: ext})
	require.NoError(t, err)
	return e
}

// updateAs reads old as a T, changes it, and returns what would be stored.
func updateAs[T any](t testing.TB, old Encoded, change func(*T)) (Encoded, error) {
	t.Helper()
	var value T
	require.NoError(t, Decode(old.Ext, old.Data, &value))
	change(&value)
	updated, err := Encode(value, Choice{Ext: old.Ext})
	require.NoError(t, err)
	return KeepUnknown(old, updated, reflect.TypeFor[T]())
}

func asJSON(t testing.TB, e Encoded) string {
	t.Helper()
	var text json.RawMessage
	require.NoError(t, Decode(e.Ext, e.Data, &text))
	return string(text)
}

func TestUnknownMembersAreKeptOrTheUpdateIsRefused(t *testing.T) {
	rename := func(r *olderRow) { r.Name = "b" }
	setLines := func(numbers ...int) func(*olderRow) {
		return func(r *olderRow) {
			r.Lines = nil
			for _, n := range numbers {
				r.Lines = append(r.Lines, olderPart{n})
			}
		}
	}
	const lines, twins = `{"lines":[{"n":1,"x":1},{"n":2},{"n":3,"x":3}]}`, `{"lines":[{"n":1,"x":1},{"n":1,"x":2},{"n":3}]}`
	for name, c := range map[string]struct {
		old           string
		change        func(*olderRow)
		want, refused string
	}{
		"at the top":      {old: `{"x":[1,{"y":"}\""}],"name":"a"}`, change: rename, want: `{"name":"b","x":[1,{"y":"}\""}]}`},
		"a cleared field": {old: `{"name":"a","x":1}`, change: func(r *olderRow) { r.Name = "" }, want: `{"x":1}`},
		"unread fields":   {old: `{"Secret":"s","private":"p"}`, change: func(r *olderRow) { r.Secret, r.private = "t", "q" }, want: `{"Secret":"s","private":"p"}`},
		"nested": {
			old: `{"home":{"n":1,"x":1},"next":{"work":{"n":1,"x":2}}}`, change: func(r *olderRow) { r.Home.N, r.Next.Work.N = 2, 0 },
			want: `{"home":{"n":2,"x":1},"next":{"work":{"x":2}}}`,
		},
		"a struct with nothing known": {old: `{"home":{"x":1} ,"name":"a"}`, change: rename, want: `{"name":"b","home":{"x":1}}`},
		"a cleared struct":            {old: `{"home":{"n":1,"x":1}}`, change: func(r *olderRow) { r.Home.N = 0 }, want: `{}`},
		"a cleared pointer":           {old: `{"work":{"x":1}}`, change: func(r *olderRow) { r.Work = nil }, want: `{}`},
		"a map": {
			old:    `{"byName":{"a":{"x":1},"b":{"x":2}}}`,
			change: func(r *olderRow) { r.ByName = map[string]olderPart{"b": {5}, "c": {}} }, want: `{"byName":{"b":{"n":5,"x":2},"c":{}}}`,
		},
		"a key in another spelling": {
			old: `{"byID":{"AAAAAAAA-0000-0000-0000-000000000000":{"x":1}}}`, change: rename,
			want: `{"name":"b","byID":{"aaaaaaaa-0000-0000-0000-000000000000":{"x":1}}}`,
		},
		"an interface":        {old: `{"any":{"x":1}}`, change: func(r *olderRow) { r.Any = map[string]any{"y": 2} }, want: `{"any":{"y":2}}`},
		"the same list":       {old: lines, change: setLines(1, 2, 3), want: lines},
		"a reordered list":    {old: lines, change: setLines(3, 4, 2, 1), want: `{"lines":[{"n":3,"x":3},{"n":4},{"n":2},{"n":1,"x":1}]}`},
		"a shortened list":    {old: lines, change: setLines(2, 3), want: `{"lines":[{"n":2},{"n":3,"x":3}]}`},
		"an emptied list":     {old: lines, change: setLines(), want: `{}`},
		"a neighbour edited":  {old: lines, change: setLines(1, 5, 3), want: `{"lines":[{"n":1,"x":1},{"n":5},{"n":3,"x":3}]}`},
		"a twin appended":     {old: twins, change: setLines(1, 1, 3, 1), want: `{"lines":[{"n":1,"x":1},{"n":1,"x":2},{"n":3},{"n":1}]}`},
		"twins moved":         {old: twins, change: setLines(3, 1, 1), want: `{"lines":[{"n":3},{"n":1,"x":1},{"n":1,"x":2}]}`},
		"an element edited":   {old: lines, change: setLines(1, 2, 4), refused: "codec.olderRow.Lines[2].x"},
		"edited into a twin":  {old: lines, change: setLines(2, 2, 3), refused: "codec.olderRow.Lines[0].x"},
		"one of twins leaves": {old: twins, change: setLines(1, 3), refused: "codec.olderRow.Lines[0].x"},
	} {
		for _, ext := range formats {
			t.Run(name+"/"+ext, func(t *testing.T) {
				got, err := updateAs(t, storedAs(t, ext, c.old), c.change)
				if c.refused != "" {
					require.ErrorIs(t, err, ErrUnserializable)
					require.ErrorContains(t, err, "cannot store "+c.refused+": ")
					return
				}
				require.NoError(t, err)
				assert.JSONEq(t, c.want, asJSON(t, got))
			})
		}
	}
}

func TestUnknownMembersKeepTheirBytes(t *testing.T) {
	for ext, c := range map[string][2]string{
		JSON:    {"\ufeff {\n \"\\u0078\" : [ 1.50, 1e400 ] ,\n \"n\": 1\n}\n", "{\"n\":2,\"\\u0078\":[ 1.50, 1e400 ]}\n"},
		Msgpack: {"\x82\xd9\x01x\x92\xcd\x00\x01\xd4\x05\xff\xa1n\x01", "\x82\xa1n\x02\xd9\x01x\x92\xcd\x00\x01\xd4\x05\xff"},
	} {
		got, err := updateAs(t, Encoded{Ext: ext, Data: []byte(c[0])}, func(p *olderPart) { p.N++ })
		require.NoError(t, err)
		assert.Equal(t, c[1], string(got.Data))
	}
}

func TestJSONMatchesANameInAnyCase(t *testing.T) {
	clearName := func(r *olderRow) { r.Name = "" }
	got, err := updateAs(t, storedAs(t, JSON, `{"NAME":"a","Work":{"x":1}}`), clearName)
	require.NoError(t, err)
	assert.JSONEq(t, `{"work":{"x":1}}`, asJSON(t, got))

	_, err = updateAs(t, storedAs(t, JSON, `{"Name":"b","name":"a"}`), clearName)
	require.ErrorContains(t, err, "olderRow.Name: the stored value has this field")

	got, err = updateAs(t, storedAs(t, Msgpack, `{"Name":"b","name":"a"}`), clearName)
	require.NoError(t, err)
	assert.JSONEq(t, `{"Name":"b"}`, asJSON(t, got))
}

func TestUnknownMembersUnderMessagePackOptions(t *testing.T) {
	type aliased struct {
		Part olderPart `msgpack:"part,alias:former"`
	}
	got, err := updateAs(t, storedAs(t, Msgpack, `{"former":{"x":1}}`), func(a *aliased) { a.Part.N = 1 })
	require.NoError(t, err)
	assert.JSONEq(t, `{"part":{"n":1,"x":1}}`, asJSON(t, got))

	type tuple struct {
		_msgpack struct{} `msgpack:",as_array"` //nolint:unused // it holds the option
		Part     olderPart
	}
	got, err = updateAs(t, storedAs(t, Msgpack, `[{"x":1}]`), func(a *tuple) { a.Part.N = 1 })
	require.NoError(t, err)
	assert.JSONEq(t, `[{"n":1,"x":1}]`, asJSON(t, got))
	_, err = updateAs(t, storedAs(t, Msgpack, `{"x":1}`), func(*tuple) {})
	require.ErrorContains(t, err, "no place for it")

	type inlined struct{ olderPart }
	_, err = updateAs(t, storedAs(t, Msgpack, `{"olderPart":{"n":1,"x":1}}`), func(*inlined) {})
	require.ErrorContains(t, err, "no place for it")

	_, err = updateAs(t, Encoded{Ext: Msgpack, Data: []byte("\x82\xa1x\xa3abc\xa1y\xd4\x80\x00")}, func(*olderPart) {})
	require.ErrorContains(t, err, "interned")
}

func TestAKeptMemberNeverChangesTheValue(t *testing.T) {
	type Places struct {
		Home olderPart `json:"home,omitzero"`
	}
	type embedding struct{ *Places }
	got, err := updateAs(t, storedAs(t, JSON, `{"home":{"x":1}}`), func(e *embedding) { e.Places = nil })
	require.NoError(t, err)
	assert.JSONEq(t, `{}`, asJSON(t, got))

	// Against its own rule for ties, encoding/json reads a field that lies below a struct that is embedded twice.
	type middle struct{ olderPart }
	type left struct{ middle }
	type right struct{ middle }
	type diamond struct {
		left
		right
	}
	_, err = updateAs(t, storedAs(t, JSON, `{"n":1}`), func(d *diamond) { d.left.N = 0 })
	require.ErrorContains(t, err, "would change one of the type's own fields")
}

func TestAChangeOfFormatIsRefusedOnlyIfSomethingIsUnknown(t *testing.T) {
	for _, exts := range [][2]string{{JSON, Msgpack}, {Msgpack, JSON}} {
		updated := storedAs(t, exts[1], `{"byName":{"a":{}}}`)
		_, err := KeepUnknown(storedAs(t, exts[0], `{"byName":{"a":{"x":1}}}`), updated, olderRowType)
		require.ErrorContains(t, err, `olderRow.ByName["a"].x: `)
		got, err := KeepUnknown(storedAs(t, exts[0], `{"name":"a"}`), updated, olderRowType)
		require.NoError(t, err)
		assert.Equal(t, updated, got)
	}
}

// computed writes a member that it does not read.
type computed struct{ N int }

func (c computed) MarshalJSON() ([]byte, error) {
	if c.N == 0 {
		return []byte(`{}`), nil
	}
	return json.Marshal(map[string]int{"N": c.N, "Double": 2 * c.N})
}

func TestNothingIsKeptFromOtherShapesOrForTypesWithMethods(t *testing.T) {
	updated := storedAs(t, JSON, `{"name":"b"}`)
	for _, old := range []Encoded{
		{}, {Ext: Text, Data: []byte(`{"x":1}`)}, {Ext: JSON, Data: []byte(`{"x":1`)}, {Ext: Msgpack, Data: []byte("\x81\xa1x")},
		storedAs(t, JSON, `[{"x":1}]`), storedAs(t, JSON, `null`), storedAs(t, JSON, `{"name":5}`), storedAs(t, Msgpack, `[1,2]`),
	} {
		got, err := KeepUnknown(old, updated, olderRowType)
		require.NoError(t, err)
		assert.Equal(t, updated, got, "%q", old.Data)
	}
	retyped, err := KeepUnknown(storedAs(t, JSON, `{"name":5,"x":1}`), updated, olderRowType)
	require.NoError(t, err)
	assert.JSONEq(t, `{"name":"b","x":1}`, string(retyped.Data))
	got, err := updateAs(t, storedAs(t, JSON, `{"N":1,"Double":2}`), func(c *computed) { c.N = 0 })
	require.NoError(t, err)
	assert.JSONEq(t, `{}`, asJSON(t, got))
}

// TestGeneratedTypesKeepAFieldThatTheyLack takes a field out of a random type, and updates a value through
// what remains. It also checks that no type takes a member that it wrote itself for unknown.
func TestGeneratedTypesKeepAFieldThatTheyLack(t *testing.T) {
	kept := 0
	for seed := range uint64(1000) {
		older, generate := generator{rand.New(rand.NewPCG(seed, 2))}.structure(3)
		newer := reflect.StructOf(append(slices.Collect(older.Fields()), reflect.StructField{Name: "Added", Type: reflect.TypeFor[[]byte]()}))
		for _, ext := range formats {
			before, after := reflect.New(newer).Elem(), generate()
			for i, v := 0, generate(); i < older.NumField(); i++ {
				before.Field(i).Set(v.Field(i))
			}
			before.FieldByName("Added").SetBytes([]byte{0, 255})
			old, oldErr := Encode(before.Interface(), Choice{Ext: ext})
			updated, err := Encode(after.Interface(), Choice{Ext: ext})
			if oldErr != nil || err != nil {
				continue
			}
			w := walk(ext, updated.Data)
			require.Nil(t, w.unknowns(older, 0), "seed %d, %s", seed, ext)

			merged, err := KeepUnknown(old, updated, older)
			require.NoError(t, err, "seed %d, %s", seed, ext)
			got := reflect.New(newer)
			require.NoError(t, Decode(ext, merged.Data, got.Interface()))
			for i := range older.NumField() {
				before.Field(i).Set(after.Field(i))
			}
			require.Equal(t, before.Interface(), got.Elem().Interface(), "seed %d, %s", seed, ext)
			kept++
		}
	}
	assert.Greater(t, kept, 500)
}

const rowWithNothingUnknown = `{"name":"Ada","home":{"n":1},"byName":{"a":{"n":2}},"lines":[{"n":1},{"n":2},{"n":3}],"any":{"x":[1,2]}}`

func BenchmarkKeepUnknown(b *testing.B) {
	for _, ext := range formats {
		updated := storedAs(b, ext, rowWithNothingUnknown)
		for name, old := range map[string]Encoded{"nothing": updated, "one": storedAs(b, ext, `{"x":1,`+rowWithNothingUnknown[1:])} {
			b.Run(ext+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if _, err := KeepUnknown(old, updated, olderRowType); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

// countUnknown counts the unknown members in a stored olderRow.
func countUnknown(e Encoded) int {
	var count func(u *unknowns) int
	count = func(u *unknowns) int {
		if u == nil {
			return 0
		}
		n := len(u.members)
		for _, nested := range u.nested {
			n += count(nested.unknowns)
		}
		return n
	}
	w := walk(e.Ext, e.Data)
	return count(w.unknowns(olderRowType, 0))
}

// repeatsKeys reports whether some map in a value has two keys that differ at most in case.
func repeatsKeys(ext string, data []byte) bool {
	k, members := split(ext, data)
	for i, m := range members {
		same := func(other member) bool { return bytes.EqualFold(keyText(ext, m.key), keyText(ext, other.key)) }
		if k == kindMap && slices.ContainsFunc(members[:i], same) || repeatsKeys(ext, m.value) {
			return true
		}
	}
	return false
}

// FuzzKeepUnknown checks that no stored bytes change what an update means to its own type, and that
// writing back what was read loses no unknown member.
func FuzzKeepUnknown(f *testing.F) {
	const row = `{"x":"\\\"","home":{"y":[]},"work":{"n":1,"y":2},"byName":{"a":{"z":null}},"lines":[{"n":1,"x":1},{"x":2}],"next":{"x":{}}}`
	for _, ext := range formats {
		f.Add(ext == JSON, storedAs(f, ext, row).Data, storedAs(f, ext, rowWithNothingUnknown).Data)
		f.Add(ext == JSON, storedAs(f, ext, row).Data, storedAs(f, ext, row).Data)
	}
	f.Fuzz(func(t *testing.T, isJSON bool, stored, other []byte) {
		old := Encoded{Ext: Msgpack, Data: stored}
		if isJSON {
			old.Ext = JSON
		}
		for i, source := range [][]byte{stored, other} {
			var value, got olderRow
			if Decode(old.Ext, source, &value) != nil {
				continue
			}
			updated, err := Encode(value, Choice{Ext: old.Ext})
			if err != nil {
				continue
			}
			merged, err := KeepUnknown(old, updated, olderRowType)
			plain := i == 0 && !repeatsKeys(old.Ext, stored) && !bytes.Contains(stored, []byte("byID")) && (isJSON || !refersToInterned(stored))
			if err != nil {
				require.ErrorIs(t, err, ErrUnserializable)
				require.False(t, plain, "%v", err)
				continue
			}
			require.NoError(t, Decode(merged.Ext, merged.Data, &got))
			again, err := Encode(got, Choice{Ext: old.Ext})
			require.NoError(t, err)
			require.NoError(t, (&comparer{ext: old.Ext}).verify(again.Data, reflect.ValueOf(value)))
			if plain {
				require.Equal(t, countUnknown(old), countUnknown(merged))
			}
		}
	})
}
