package journalfs_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"

	"github.com/fsjournal/fsjournal/journalfs"
)

func gzipped(t *testing.T, text string) string {
	var out strings.Builder
	w := gzip.NewWriter(&out)
	_, err := w.Write([]byte(text))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.String()
}

func TestJSONInAnyLayout(t *testing.T) {
	source := fresh(t)
	source.recordRange(0, 30)
	source.record(journalfs.Activity{Key: `}{"\`, Member: "m:[", Verb: "v", Quantity: 1})
	lines := source.export(journalfs.JSONLines)
	objects := strings.Split(strings.TrimSpace(lines), "\n")
	indented := func(text string) string {
		var out bytes.Buffer
		require.NoError(t, json.Indent(&out, []byte(text), "", "  "))
		return out.String()
	}
	array, series := "["+strings.Join(objects, ",")+"]", ""
	for _, object := range objects {
		series += indented(object) + "\r\n"
	}
	for name, text := range map[string]string{
		"one line": array, "indented array": indented(array), "indented series": series,
		"over 1 MiB in a line": "[" + strings.Join(objects, ","+strings.Repeat(" ", 40_000)) + "]",
		"gzip":                 gzipped(t, lines), "two gzips": gzipped(t, lines[:100]) + gzipped(t, lines[100:]),
	} {
		f := fresh(t)
		report, err := f.Import(t.Context(), iotest.HalfReader(strings.NewReader(text)), nil)
		require.NoError(t, err, name)
		assert.Zero(t, report.Refused, name)
		assert.Equal(t, source.all(), f.all(), name)
	}
}

func TestBrokenJSONObjectCostsOnlyItself(t *testing.T) {
	object := func(key string) string {
		return "{\n \"key\": \"" + key + "\", \"member\": \"m:1\",\n \"verb\": \"v\", \"occurred_at\": \"2026-01-02\"\n},\n"
	}
	for _, broken := range []string{"{\n \"key\": \"x\",\n", "{\"context\": {\"a\n", "{\n \"key\" 1\n},\n", "42,\n", "{\"key\": \"" + strings.Repeat("x", 1<<20) + "\"}"} {
		report, refusals := fresh(t).importText("[\n"+object("a")+broken+object("b")+"{\"key\":", plainly)
		require.Equal(t, journalfs.ImportReport{New: 2, Refused: 2}, report, "%.30s", broken)
		assert.Regexp(t, "^line 6: ", refusals[0])
	}
}

func TestDamagedGzipImportsNothing(t *testing.T) {
	whole := gzipped(t, "key,member,verb,occurred_at\n"+strings.Repeat("a,m:1,v,2026-01-02T00:00:00Z\n", 40_000))
	f := fresh(t)
	for _, text := range []string{whole[:len(whole)-3], whole[:len(whole)-8] + "\x00\x00\x00\x00" + whole[len(whole)-4:], whole[:5]} {
		_, err := f.Import(t.Context(), strings.NewReader(text), nil)
		require.ErrorContains(t, err, "gzip")
	}
	assert.Empty(t, f.all())
}

func TestDatesAsGitWritesThem(t *testing.T) {
	for _, date := range []string{
		"Wed Feb 7 16:32:51 2024 +0100", "Wed Feb  7 15:32:51 UTC 2024", "Wed Feb 07 10:32:51 -0500 2024", "Wed, 7 Feb 2024 15:32:51 +0000",
	} {
		f := fresh(t)
		_, refusals := f.importText("key|member|verb|occurred_at\na|m:1|v|"+date, plainly)
		require.Empty(t, refusals)
		assert.Equal(t, int64(1707319971), f.all()[0].OccurredAt.Unix(), date)
	}
}

func TestRowsInAnyOrderGiveTheSameActivities(t *testing.T) {
	var rows []string
	for n := range 300 {
		rows = append(rows, fmt.Sprintf("k%d,m:%d,v,2026-01-02,recorded", n, n))
		if n%3 == 0 {
			rows = append(rows, fmt.Sprintf("k%d,m:%d,v,2026-01-02,cancelled", n, n))
		}
	}
	file := func() string { return "key,member,verb,occurred_at,kind\n" + strings.Join(rows, "\n") }
	inOrder := fresh(t)
	inOrder.importText(file(), plainly)
	for _, reorder := range []func(){
		func() { slices.Reverse(rows) },
		func() {
			rand.New(rand.NewPCG(1, 2)).Shuffle(len(rows), func(a, b int) { rows[a], rows[b] = rows[b], rows[a] })
		},
	} {
		reorder()
		f := fresh(t)
		for _, dryRun := range []bool{true, false} {
			report, _ := f.importText(file(), journalfs.ImportOptions{DryRun: dryRun})
			assert.Equal(t, journalfs.ImportReport{New: 400}, report)
		}
		assert.Equal(t, inOrder.totalsAsState(journalfs.ByMember), f.totalsAsState(journalfs.ByMember))
		report, _ := f.importText(file(), plainly)
		assert.Equal(t, journalfs.ImportReport{Duplicate: 400}, report)
	}
}

func TestLargeImportFindsKeysDespiteADamagedIndex(t *testing.T) {
	f := fresh(t)
	f.recordRange(0, 2000)
	f.recordRange(2000, 2010)
	text := f.export(journalfs.CSV)
	f.close()
	path := f.files("index/*.*")[0]
	index, err := os.ReadFile(path)
	require.NoError(t, err)
	index[5000] ^= 0xff // in the keys' column
	require.NoError(t, os.WriteFile(path, index, 0o600))
	report, _ := f.reopen().importText(text, plainly)
	assert.Equal(t, journalfs.ImportReport{Duplicate: 2010}, report)
}

func TestForeignFileSaysWhatItIs(t *testing.T) {
	f := fresh(t)
	for text, why := range map[string]string{
		"Orders\nid,user_id,order_date,status\n1,2,2026-01-02,paid\n": `line 2: the header has no column idempotency_key, member, verb, occurred_at; it has "id, user_id,`,
		"PK\x03\x04\x14\x00":    "save the sheet as CSV",
		"k\x00e\x00y\x00\n\x00": "UTF-16",
		"{\x00\"\x00k\x00":      "UTF-16",
	} {
		_, err := f.Import(t.Context(), strings.NewReader(text), nil)
		assert.ErrorContains(t, err, why)
	}
}

func TestEncodingIsNamedAndNeverGuessed(t *testing.T) {
	const text = "key,member,verb,occurred_at\na,user:Zo\xeb,v,2026-01-02\n"
	f := fresh(t)
	var refused error
	opts := journalfs.ImportOptions{OnRefused: func(row *journalfs.RowError) { refused = row }}
	for range 2 {
		refused = nil
		_, err := f.Import(t.Context(), strings.NewReader(text), &opts)
		require.NoError(t, err)
		require.ErrorIs(t, refused, journalfs.ErrEncoding)
		opts.Encoding = japanese.EUCJP
	}
	f.importText(text, journalfs.ImportOptions{Encoding: charmap.Windows1252})
	assert.Equal(t, "user:Zoë", f.all()[0].Member)
}

func TestExportGuardsKeysThatASpreadsheetRewrites(t *testing.T) {
	rewritten := []string{
		"00123", "12345678901234567890", "123456789012", "1.50", "1e5", "1E+19", "550e8400", ".5", "5.", "1/2", "12:30", "true",
		"50%", "$5", "(5)", "5-", "Jan-5", "5-Jan", "SEPT2", "2027-01-02", "2027-01-02T03:04:05", "'007",
	}
	f := fresh(t)
	for _, key := range append([]string{"0", "123", "'5", "order:007", "e5", "may", "0x1F"}, rewritten...) {
		f.record(journalfs.Activity{Key: key, Member: "m:1", Verb: "v", Quantity: 1})
	}
	text := f.export(journalfs.CSV)
	for _, e := range f.all() {
		cell := e.Key
		if slices.Contains(rewritten, e.Key) {
			cell = "'" + cell
		}
		assert.Contains(t, text, "recorded,"+cell+",")
	}
	report, refusals := f.importText(text+",,1.23456789012346E+019,m:1,v,,,,2026-01-02,\n", plainly)
	assert.Equal(t, journalfs.ImportReport{Duplicate: int64(len(f.all())), Refused: 1}, report)
	assert.Contains(t, refusals[0], "spreadsheet has rounded")
}

func TestAnExportWhoseKeysASpreadsheetRewroteCountsOnce(t *testing.T) {
	// What LibreOffice and Excel make of a key in another encoding or language, or of one that has no apostrophe.
	saved := [][2]string{
		{"café:1", "cafÃ©:1"}, {"заказ:2", "Р·Р°РєР°Р·:2"}, {"注文:3", "??:3"}, {"'5€", "'5â‚¬"}, {"wahr", "TRUE"}, {"falsch", "FALSCH"},
		{"Okt-5", "10/01/05"}, {"'00123", "123"}, {"'1.50", "1.5"},
	}
	f := fresh(t)
	for _, key := range saved {
		f.record(journalfs.Activity{Key: strings.TrimPrefix(key[0], "'"), Member: "m:" + key[0], Verb: "v", Quantity: 1})
	}
	text := f.export(journalfs.CSV)
	for i, key := range saved {
		text = strings.Replace(text, ","+key[0]+",", ","+key[1]+",", 1)
		if i < 4 { // the encoding concerns every cell
			text = strings.Replace(text, "m:"+key[0], "m:"+key[1], 1)
		}
	}
	for _, dryRun := range []bool{true, false} {
		report, refusals := f.importText(text, journalfs.ImportOptions{DryRun: dryRun})
		require.Equal(t, journalfs.ImportReport{Refused: int64(len(saved))}, report)
		assert.Contains(t, refusals[0], `"cafÃ©:1" seems to be "café:1", rewritten by a spreadsheet`)
	}
}

func TestOtherJournalsRowsAreNotTakenForRewrittenOnes(t *testing.T) {
	const header = "position,key,member,verb,occurred_at,recorded_at\n"
	rows := func(keys ...string) (text string) {
		for i, key := range keys {
			text += fmt.Sprintf("%d,%s,m:1,v,2026-01-02,2026-01-02\n", i+1, key)
		}
		return header + text
	}
	f := fresh(t)
	f.importText(rows("north:1", "север:1", "17", "'007", "'008"), plainly)
	report, _ := f.importText(rows("south:1", "запад:1", "18", "'008"), plainly)
	assert.Equal(t, journalfs.ImportReport{New: 3, Duplicate: 1}, report)
	report, _ = f.importText(`{"position":4,"key":"7","member":"m:1","verb":"v","occurred_at":"2026-01-02","recorded_at":"2026-01-02"}`, plainly)
	assert.Equal(t, journalfs.ImportReport{New: 1}, report)
}

func TestConcatenatedFilesAreEachReadByTheirOwnHeader(t *testing.T) {
	const first = "key,member,object,verb,occurred_at\na,user:1,item:1,v,2026-01-02\n"
	for _, mark := range []string{"", "\ufeff"} {
		f := fresh(t)
		report, _ := f.importText(first+mark+"key,object,member,verb,occurred_at\nb,item:2,user:2,v,2026-01-02\n", plainly)
		assert.Equal(t, journalfs.ImportReport{New: 2}, report)
		assert.Equal(t, "user:2", f.all()[1].Member)
	}
	f := fresh(t)
	_, err := f.Import(t.Context(), strings.NewReader(first+"key,object,member,verb,occurred_at,note\nb,item:2,user:2,v,2026-01-02,\n"), nil)
	require.ErrorIs(t, err, journalfs.ErrUnknownColumn)
	require.ErrorContains(t, err, "line 3")
}
