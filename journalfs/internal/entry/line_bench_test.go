package entry

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkParseLine shows what each of the package's two parsers gains over the next more general one.
func BenchmarkParseLine(b *testing.B) {
	const line = `{"position":123456,"kind":"recorded","idempotency_key":"order:123456:paid","member":"member:4711","verb":"order.paid",` +
		`"object":"order:123456","quantity":42,"context":{"channel":"web","n":3456},` +
		`"occurred_at":"2027-01-02T03:04:05Z","recorded_at":"2027-01-02T03:04:06Z"}` + "\n"
	data := []byte(line)
	var plain struct {
		Entry
		Context map[string]any `json:"context"`
	}
	var e Entry
	for _, parser := range []struct {
		name  string
		parse func() error
	}{
		{"as-written", func() error { return ParseLine(line, &e) }},
		{"flatjson", func() error { return parseAnyLine(line, &e) }},
		{"encoding-json", func() error {
			plain.Context = nil
			return json.Unmarshal(data, &plain)
		}},
	} {
		b.Run(parser.name, func(b *testing.B) {
			b.ReportAllocs()
			var err error
			for b.Loop() {
				err = parser.parse()
			}
			require.NoError(b, err)
		})
	}
}
