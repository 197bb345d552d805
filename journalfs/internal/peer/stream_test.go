package peer

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
)

func FuzzAStreamYieldsOnlyValidParts(f *testing.F) {
	f.Add(`{"kind":"start","idempotency_key":"1"}
{"kind":"erasure","idempotency_key":"97e3fcaf60b4654c030c26eb773ae4a1:SALT:1799082461"}
{"kind":"erasure","idempotency_key":"5651436c40113a844e2b97d16918c3c0:SALT"}
{"kind":"point","idempotency_key":"0-0-9b"}
{"position":3,"kind":"cancelled","idempotency_key":"k","member":"m:1","verb":"v","object":null,"quantity":4,"context":{"a":1},"occurred_at":"2027-01-02T03:04:05Z","recorded_at":"2027-01-02T03:04:06Z"}
{"kind":"point","idempotency_key":"3-f1-9b"}
{"kind":"end","idempotency_key":"1"}
`)
	f.Fuzz(func(t *testing.T, stream string) {
		err := readStream(strings.NewReader(stream), func(p *received) error {
			for _, mark := range p.marks {
				again, err := segment.ParseMark(mark.Text(""), "")
				require.NoError(t, err)
				require.Equal(t, mark, again)
			}
			for i := range p.entries {
				require.NoError(t, entry.Validate(&p.entries[i]))
			}
			require.Regexp(t, `^\d{1,19}(-[0-9a-f]{1,16}){2}$`, string(p.end))
			return nil
		})
		if err != nil {
			require.ErrorIs(t, err, ErrBadStream)
		}
	})
}
