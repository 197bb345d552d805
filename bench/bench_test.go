package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/bench/internal/kv"
	"github.com/fsjournal/fsjournal/bench/internal/ledger"
	"github.com/fsjournal/fsjournal/journalfs"
)

func TestMain(m *testing.M) {
	if job, _ := harness.OwnJob(); job != nil {
		main()
		return
	}
	os.Exit(m.Run())
}

func dataFile(t *testing.T) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	for i, c := 0, orders(60); i < c.n; i++ {
		a := c.activity(i)
		a.Object = fmt.Sprintf("page:Ünï %d/côde: %d", i%3, i)
		require.NoError(t, json.NewEncoder(w).Encode(a))
	}
	require.NoError(t, w.Close())
	path := filepath.Join(t.TempDir(), "data.jsonl.gz")
	require.NoError(t, os.WriteFile(path, packed.Bytes(), 0o600))
	return path
}

// Each trial checks its own outcome, so a run without error means that every
// contestant stored and returned the right values.
func TestEveryRowRuns(t *testing.T) {
	dir, data, chart := t.TempDir(), dataFile(t), filepath.Join(t.TempDir(), "chart.svg")
	var out strings.Builder
	require.NoError(t, run([]string{"-dir", dir, "-size", "tiny", "-rounds", "1", "-data", data, "-markdown", "-chart", chart}, &out, io.Discard))

	rows, err := scales["tiny"].rows(data)
	require.NoError(t, err)
	for _, row := range rows {
		require.Contains(t, out.String(), "### "+row.Name+": ")
		require.Equal(t, len(row.Targets), strings.Count(out.String(), "| "+row.Name+" "), "verdicts on %s", row.Name)
	}
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)

	var svg struct {
		Labels []string `xml:"text"`
	}
	require.NoError(t, withFile(chart, func(r io.Reader) error { return xml.NewDecoder(r).Decode(&svg) }))
	require.Contains(t, svg.Labels, "store-new")
}

func TestRowNamesAreUnique(t *testing.T) {
	for size, s := range scales {
		rows, err := s.rows(dataFile(t))
		require.NoError(t, err)
		seen := map[string]bool{}
		for _, row := range rows {
			require.False(t, seen[row.Name], "%s twice at size %s", row.Name, size)
			seen[row.Name] = true
		}
	}
}

type forgetfulStore struct{ kv.Store }

func (forgetfulStore) Put(string, []byte) error { return nil }

type forgetfulLedger struct{ ledger.Ledger }

func (forgetfulLedger) Record(journalfs.Activity) error { return nil }

func TestLostWritesFailTheTrial(t *testing.T) {
	trial := func() *harness.Trial { return &harness.Trial{Job: harness.Job{Dir: t.TempDir()}} }
	store := kv.Engine{Open: func(dir string, o kv.Options) (kv.Store, error) {
		s, err := kv.Bolt.Open(dir, o)
		if !o.Loading {
			s = forgetfulStore{s}
		}
		return s, err
	}}
	require.ErrorIs(t, storeNew(flat(3, 10), 1)(trial(), store), os.ErrNotExist)
	require.ErrorContains(t, overwrite(flat(3, 10), 1)(trial(), store), "does not hold what was written")

	journal := ledger.Engine{Open: func(dir string) (ledger.Ledger, error) {
		l, err := ledger.SQLite.Open(dir)
		return forgetfulLedger{l}, err
	}}
	require.ErrorContains(t, record(orders(3), 1).run(trial(), journal), "entries read")
}

func TestBadArguments(t *testing.T) {
	for want, args := range map[string][]string{
		"-dir":               {},
		"-size":              {"-list", "-size", "huge"},
		"-rounds":            {"-list", "-rounds", "0"},
		"no row matches":     {"-list", "-only", "nothing"},
		"gzipped JSON Lines": {"-list", "-data", "go.mod"},
	} {
		require.ErrorContains(t, run(args, io.Discard, io.Discard), want)
	}
}
