package flatjson

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func members(src string) (map[string]Value, error) {
	found := map[string]Value{}
	s := Scan(src)
	for s.NextLikely("c") {
		found[s.Name] = s.Value
	}
	return found, s.Err()
}

func TestScanGivesEachType(t *testing.T) {
	found, err := members(` { "s" : "a\"\n\u00e9\ud83d\ude00", "n":-12, "b":true, "z":null, "o":{"x":"}\""}, "a":[[1]] } `)
	require.NoError(t, err)
	assert.Equal(t, map[string]Value{
		"s": {String, "a\"\né😀"}, "n": {Number, "-12"}, "b": {Bool, "true"}, "z": {},
		"o": {Object, `{"x":"}\""}`}, "a": {Array, "[[1]]"},
	}, found)
}

func TestScanNamesTheMemberAtFault(t *testing.T) {
	for src, name := range map[string]string{
		`{"a":1,"b":oops}`: "b", `{"a":"open`: "a", `{"a":1 "b":2}`: "a", `{"a":"\x"}`: "a",
		`{"a":1}x`: "", `{"a":1,}`: "", `[]`: "", ``: "", "{}\x00": "",
	} {
		s := Scan(src)
		for s.Next() {
			require.NoError(t, s.Err())
		}
		require.Error(t, s.Err(), src)
		assert.Equal(t, name, s.Name, src)
	}
}

func TestLoneSurrogateIsNotRepaired(t *testing.T) {
	found, err := members(`{"a":"\ud83d","b":"\ud83d\u0041"}`)
	require.NoError(t, err)
	assert.False(t, utf8.ValidString(found["a"].Text))
	assert.False(t, utf8.ValidString(found["b"].Text))
}

func TestAppendStringKeepsTextReadableAndInert(t *testing.T) {
	assert.Equal(t, `"é<&>\"\\\u001b\u009b\u202e"`, string(AppendString(nil, "é<&>\"\\\x1b\u009b\u202e")))
}

func FuzzScanAgreesWithEncodingJSON(f *testing.F) {
	f.Add(`{"a":"b\u0041\\","c":{"d":[1,"]"]},"e":1e3}`)
	f.Add(`{"a":"\ud83d\ude00"`)
	f.Fuzz(func(t *testing.T, src string) {
		found, err := members(src)
		var want map[string]json.RawMessage
		if !utf8.ValidString(src) || strings.Contains(strings.ToLower(src), `\ud`) || json.Unmarshal([]byte(src), &want) != nil || want == nil {
			return
		}
		require.NoError(t, err)
		require.Len(t, found, len(want))
		for name, raw := range want {
			text := string(raw)
			if raw[0] == '"' || text == "null" {
				text = ""
				require.NoError(t, json.Unmarshal(raw, &text))
			}
			assert.Equal(t, text, found[name].Text)
		}
	})
}

func FuzzStringRoundTrip(f *testing.F) {
	f.Add("a\"\\\x00\u2028😀\ufffd")
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "")
		quoted := AppendString(nil, text)
		require.True(t, json.Valid(quoted))
		found, err := members(`{"a":` + string(quoted) + `}`)
		require.NoError(t, err)
		assert.Equal(t, text, found["a"].Text)
	})
}
