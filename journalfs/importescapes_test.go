package journalfs_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
)

func TestBackslashesAreReadRightlyOrRefused(t *testing.T) {
	const plain, postgres = "2026-12-23 14:36:05", "2026-12-23 14:36:05+00"
	for _, c := range []struct {
		member, object, at string
		reading            journalfs.Backslashes
		want               string // empty for a refusal
	}{
		{`CORP\\alice`, "o:1", postgres, 0, `CORP\alice`},
		{`CORP\\alice`, `\N`, plain, 0, `CORP\alice`},
		{`CORP\alice`, "o:1", postgres, 0, `CORP\alice`},
		{`CORP\tom`, `o:\x`, plain, 0, `CORP\tom`},
		{`CORP\\alice`, "o:1", plain, 0, ""},
		{`CORP\tom`, "o:1", postgres, 0, ""},
		{`CORP\\alice`, "o:1", plain, journalfs.EscapedBackslashes, `CORP\alice`},
		{`CORP\tom`, "o:1", postgres, journalfs.LiteralBackslashes, `CORP\tom`},
	} {
		for _, separator := range []string{"\t", "|"} {
			f := fresh(t)
			text := strings.ReplaceAll("key,member,verb,object,occurred_at\nk,u:"+c.member+",v,"+c.object+","+c.at+"\n", ",", separator)
			_, refusals := f.importText(text, journalfs.ImportOptions{Backslashes: c.reading})
			if c.want == "" {
				require.Len(t, refusals, 1, c)
				assert.Contains(t, refusals[0], c.member+": a backslash may")
				continue
			}
			require.Empty(t, refusals, c)
			assert.Equal(t, "u:"+c.want, f.all()[0].Member)
		}
	}
}
