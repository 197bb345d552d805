package journalfs_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/fsjournal/fsjournal/journalfs"
)

var plainly journalfs.ImportOptions

func TestExportImportsAsTheSameEntries(t *testing.T) {
	source := fresh(t).layered()
	source.cancel("k8")
	for i, key := range []string{"=1+1", "'=x", "'plain", "-", "@a", `\N`, "NULL", `a,"b"`} {
		source.record(journalfs.Activity{Key: key, Member: "m: a ", Verb: "null", Object: "o:\r\n\t\\N\r", Quantity: int64(i + 1), Context: journalfs.Context{"s": "=\"\n"}})
	}
	_, err := source.Erase(t.Context(), "user:0")
	require.NoError(t, err)
	want := source.all()
	for _, format := range []journalfs.Format{journalfs.JSONLines, journalfs.CSV} {
		target, text := fresh(t), source.export(format)
		report, refusals := target.importText(text, plainly)
		require.Empty(t, refusals)
		assert.Equal(t, journalfs.ImportReport{New: int64(len(want))}, report)
		assert.Equal(t, want, target.all())
		report, _ = target.importText(text, plainly)
		assert.Equal(t, journalfs.ImportReport{Duplicate: int64(len(want))}, report)
	}
	assert.NotRegexp(t, `(?m)(^|,)"?[=+@-]`, source.export(journalfs.CSV))
}

func TestFilesAsPeopleHaveThem(t *testing.T) {
	at := time.Date(2026, 12, 23, 14, 36, 5, 0, time.UTC)
	want := model{}.record(
		journalfs.Activity{Key: "a", Member: "user:é", Verb: "v", Object: `o:x\y`, Quantity: 1200, Context: journalfs.Context{"n": int64(1)}, OccurredAt: at},
		journalfs.Activity{Key: "b", Member: "user:2", Verb: "v", Quantity: 1, OccurredAt: at},
	).entries
	const sheet = "key,member,verb,object,quantity,context,occurred_at\r\n" +
		`a,user:é,v,o:x\y,1200,"{""n"":1}",2026-12-23 14:36:05` + "\r\nb,user:2,v,,,,1798036565\r\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(sheet, ",", "\t"))
	require.NoError(t, err)
	for name, text := range map[string]string{
		"spreadsheet": "\ufeff" + sheet,
		"UTF-16":      utf16,
		"scientific":  strings.NewReplacer("1200", "1.2000E+03", `:1}`, `:1.0}`).Replace(sheet),
		"old Mac":     strings.ReplaceAll(sheet, "\r\n", "\r"),
		"padded":      strings.ReplaceAll(sheet, ",", " , "),
		"titled, with semicolons": "sep=;\nActivity by member;;\n\n;Idempotency Key;MEMBER;Verb;Object;Quantity;Context;occurredAt;\n;;;\n" +
			`;a;user:é;v;o:x\y;1.200,00;{"n":1};23.12.2026 14:36:05;` + "\n;b;user:2;v;;1,0;;12/23/2026 2:36:05 PM\n",
		"sqlite3": "position,kind,idempotency_key,member,verb,object,quantity,context,occurred_at,recorded_at\n" +
			"2,recorded,b,user:2,v,,1,[],\"2026-12-23 14:36:05\",\"2027-01-02 12:00:00\"\n" +
			`1,recorded,a,"user:é",v,o:x\y,1200,"{""n"":1}","2026-12-23 14:36:05","2027-01-02 12:00:00"`,
		"psql text": "position\tkey\tmember\tverb\tobject\tquantity\tcontext\toccurred_at\n" +
			"1\ta\tuser:é\tv\to:x\\\\y\t1200\t{\"n\": 1}\t2026-12-23 15:36:05.25+01\n2\tb\tuser:2\tv\t\\N\t1\t\\N\t2026-12-23 14:36:05+00\n",
		"sqlite3 -json": `[{"key":"a","member":"user:\u00e9","verb":"v","object":"o:x\\y","quantity":1200.0,"context":"{\"n\":1}","occurred_at":1798036565},` + "\n" +
			`{"key":"b","member":"user:2","verb":"v","object":null,"quantity":"1","context":[],"occurred_at":"2026-12-23T14:36:05Z"}]`,
	} {
		f := fresh(t)
		_, refusals := f.importText(text, plainly)
		assert.Empty(t, refusals, name)
		assert.Equal(t, want, f.all(), name)
	}
}

func TestBadRowIsNamedAndTheRestGoOn(t *testing.T) {
	const header = "key,member,verb,occurred_at,quantity,kind\n"
	const good = "good,m:1,v,2020-01-02,1,\n"
	for row, why := range map[string]string{
		"k,m:1,v,,1,":                       "occurred_at: missing",
		"k,m:1,v,01/02/2020,1,":             "1 February or 2 January",
		"k,m:1,v,2030-01-01,1,":             "ahead of the clock",
		"k,m:1,v,2020-01-02,0,":             "quantity: 0",
		"k,m:1,v,2020-01-02,1.5,":           "not a whole number",
		"k,m:1,v,2020-01-02,1.000,":         "ambiguous",
		"k,m:1,v,2020-01-02,1.2E+08,":       "rounded",
		"k,m:1,v,2020-01-02,1,undone":       "kind:",
		"k,m:1,v,2020-01-02,1,cancelled":    "nothing to cancel",
		"k,m:\xe9,v,2020-01-02,1,":          "UTF-8",
		"k,m:1,v,2020-01-02":                "4 cells",
		"k,m:1,v,2020-01-02,1,,extra":       "no named column",
		`k,"m:1,v,2020-01-02,1,`:            "never closed",
		"good,m:2,v,2020-01-02,1,":          "different member",
		"good,m:1,v,2020-01-02,2,cancelled": "different quantity",
		strings.Repeat("x", 1<<20+1):        "1 MiB",
	} {
		report, refusals := fresh(t).importText(header+good+row+"\n"+good, plainly)
		require.Equal(t, journalfs.ImportReport{New: 1, Duplicate: 1, Refused: 1}, report, why)
		assert.Regexp(t, "^line 3: .*"+why, refusals[0])
	}
}

func TestUnknownColumnNeverCountsAsOne(t *testing.T) {
	const csv = "key,member,verb,occurred_at,quantiy\nk,m:1,v,2020-01-02,5\n"
	const jsonl = `{"key":"k","member":"m:1","verb":"v","occurred_at":"2020-01-02","quantiy":5}`
	f := fresh(t)
	_, err := f.Import(t.Context(), strings.NewReader(csv), nil)
	require.ErrorContains(t, err, `line 1: unknown column "quantiy"`)
	_, refusals := f.importText(jsonl, plainly)
	assert.Contains(t, refusals[0], `unknown column "quantiy"`)
	assert.Empty(t, f.all())
	for _, text := range []string{csv, jsonl} {
		_, refusals = f.importText(text, journalfs.ImportOptions{SkipColumns: []string{"quantiy"}})
		assert.Empty(t, refusals)
	}
}

func TestUnusableFileSaysWhy(t *testing.T) {
	f := fresh(t)
	for text, why := range map[string]string{
		"k,m:1,v,2020-01-02\n":  "header",
		"key,member,verb\n":     "no column occurred_at",
		"key,member,verb,Key\n": "twice",
	} {
		_, err := f.Import(t.Context(), strings.NewReader(text), nil)
		assert.ErrorContains(t, err, why)
	}
	broken := errors.New("broken")
	_, err := f.Import(t.Context(), io.MultiReader(strings.NewReader(positioned(1, 2)), iotest.ErrReader(broken)), nil)
	require.ErrorIs(t, err, broken)
	assert.Empty(t, f.all(), "a row with a lower position may have been yet to come")
}

func positioned(list ...int) string {
	var text strings.Builder
	text.WriteString("position,key,member,verb,occurred_at\n")
	for _, p := range list {
		fmt.Fprintf(&text, "%d,p%d,m:1,v,2020-01-02T00:00:00Z\n", p, p)
	}
	return text.String()
}

func TestImportedPositions(t *testing.T) {
	f := fresh(t)
	_, refusals := f.importText(positioned(9, 5)+"9,twin,m:1,v,2020-01-02\n", plainly)
	assert.Contains(t, refusals[0], "9 is taken")
	f.importText(positioned(5, 9, 20), plainly) // as after an interruption
	assert.Equal(t, []int64{5, 9, 20}, positions(f.all()))
	f.record(activity(1))
	f.importText(positioned(5, 9, 20, 40, 30), plainly)
	assert.Equal(t, []int64{5, 9, 20, 21, 22, 23}, positions(f.all()))
	assert.Equal(t, "p40", f.all()[5].Key)
}

func TestBoxShipsItsJournalAgainAndAgain(t *testing.T) {
	office, box := fresh(t), fresh(t)
	for round := range 3 {
		office.record(activity(1000 + round))
		box.recordRange(10*round, 10*round+10)
		box.cancel(activity(round).Key)
		report, _ := office.importText(box.export(journalfs.JSONLines), plainly)
		assert.Equal(t, journalfs.ImportReport{New: 11, Duplicate: int64(11 * round)}, report)
	}
	assert.Equal(t, upTo(36), positions(office.all()))
	total, err := office.Totals(t.Context(), journalfs.Filter{})
	require.NoError(t, err)
	assert.Equal(t, int64(30), total.Count)
}

func TestShuffledDumpOfSeveralPacksAndItsDryRun(t *testing.T) {
	const rows = 80_000
	order := rand.New(rand.NewPCG(1, 2)).Perm(rows)
	for i := range order {
		order[i]++
	}
	text := positioned(order...) + ",p1,m:1,v,2020-01-02\n,p2,m:other,v,2020-01-02\n"
	f := fresh(t)
	for _, dryRun := range []bool{true, false} {
		assert.Empty(t, f.files("[^.]*"))
		report, _ := f.importText(text, journalfs.ImportOptions{DryRun: dryRun})
		assert.Equal(t, journalfs.ImportReport{New: rows, Duplicate: 1, Refused: 1}, report)
	}
	entries := f.all()
	require.Len(t, entries, rows)
	for i, e := range entries {
		if e.Position != int64(i+1) || e.Key != fmt.Sprint("p", i+1) {
			require.Fail(t, "out of place", "%+v", e)
		}
	}
}
