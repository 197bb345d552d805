package journalfs_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

func TestMain(m *testing.M) {
	crashtest.PlayRole(map[string]crashtest.Role{"recorder": recorderRole, "projector": projectorRole})
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.loop"))
}

var noon = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

func atNoon() *journalfs.Options { return &journalfs.Options{Clock: func() time.Time { return noon }} }

// fixture is a journal with the store that it is in.
type fixture struct {
	*journalfs.Journal
	t   testing.TB
	dir string
	db  *persist.DB
}

func fresh(t testing.TB) *fixture { return open(t, t.TempDir(), nil, atNoon()) }

func open(t testing.TB, dir string, storeOpts *persist.Options, opts *journalfs.Options) *fixture {
	t.Helper()
	db, err := persist.Open(dir, storeOpts)
	require.NoError(t, err)
	j, err := journalfs.Open(db, opts)
	require.NoError(t, err)
	f := &fixture{j, t, dir, db}
	t.Cleanup(f.close)
	return f
}

func (f *fixture) close() {
	if f.db != nil {
		require.NoError(f.t, f.Close())
		require.NoError(f.t, f.db.Close())
		f.db = nil
	}
}

func (f *fixture) reopen() *fixture {
	f.close()
	return open(f.t, f.dir, nil, atNoon())
}

// activity returns the nth of a varied series.
func activity(n int) journalfs.Activity {
	a := journalfs.Activity{
		Key: fmt.Sprint("k", n), Member: fmt.Sprint("user:", n%7), Quantity: int64(n%10 + 1),
		Verb:       []string{"page.edited", "page.created", "order.paid"}[n%3],
		OccurredAt: noon.Add(-time.Duration(n%100) * time.Hour),
	}
	if n%4 > 0 {
		a.Object, a.Context = fmt.Sprint("page:", n%11), journalfs.Context{"n": int64(n), "web": n%2 == 0}
	}
	return a
}

func activities(from, to int) (list []journalfs.Activity) {
	for n := from; n < to; n++ {
		list = append(list, activity(n))
	}
	return list
}

func (f *fixture) record(a journalfs.Activity) journalfs.Appended {
	f.t.Helper()
	appended, err := f.Record(f.t.Context(), a)
	require.NoError(f.t, err)
	return appended
}

func (f *fixture) cancel(key string) journalfs.Appended {
	f.t.Helper()
	appended, err := f.Cancel(f.t.Context(), key)
	require.NoError(f.t, err)
	return appended
}

func (f *fixture) recordRange(from, to int) {
	f.t.Helper()
	results, err := f.RecordBatch(f.t.Context(), activities(from, to))
	require.NoError(f.t, err)
	for _, r := range results {
		require.NoError(f.t, r.Err)
	}
}

// layered records 100 activities, leaving them in two packs and two recent files.
func (f *fixture) layered() *fixture {
	for n := 0; n < 100; n += 20 {
		f.recordRange(n, n+20)
		if n == 20 || n == 60 {
			require.NoError(f.t, f.PackNow(f.t.Context(), false))
		}
	}
	return f
}

func collect(entries iter.Seq2[journalfs.Entry, error]) (list []journalfs.Entry, err error) {
	for e, err := range entries {
		if err != nil {
			return list, err
		}
		list = append(list, e)
	}
	return list, nil
}

func (f *fixture) read(filter journalfs.Filter) []journalfs.Entry {
	f.t.Helper()
	list, err := collect(f.Read(f.t.Context(), filter))
	require.NoError(f.t, err)
	return list
}

func (f *fixture) all() []journalfs.Entry { return f.read(journalfs.Filter{}) }

func positions(entries []journalfs.Entry) (list []int64) {
	for _, e := range entries {
		list = append(list, e.Position)
	}
	return list
}

func upTo(last int64) (list []int64) {
	for p := range last {
		list = append(list, p+1)
	}
	return list
}

// importText returns the report and the message for each refused row.
func (f *fixture) importText(text string, opts journalfs.ImportOptions) (journalfs.ImportReport, []string) {
	f.t.Helper()
	var refusals []string
	opts.OnRefused = func(e *journalfs.RowError) { refusals = append(refusals, e.Error()) }
	report, err := f.Import(f.t.Context(), strings.NewReader(text), &opts)
	require.NoError(f.t, err)
	return report, refusals
}

func (f *fixture) export(format journalfs.Format) string {
	var out strings.Builder
	require.NoError(f.t, journalfs.Export(&out, f.Read(f.t.Context(), journalfs.Filter{}), format))
	return out.String()
}

func (f *fixture) files(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(f.dir, "journal", pattern))
	require.NoError(f.t, err)
	return paths
}

// tracesOfZoe returns the files whose path or bytes name the member that tests erase.
func (f *fixture) tracesOfZoe() (paths []string) {
	const text = "zoe"
	require.NoError(f.t, filepath.WalkDir(f.dir, func(path string, d fs.DirEntry, err error) error {
		var data []byte
		if err == nil && !d.IsDir() {
			data, err = os.ReadFile(path)
		}
		if strings.Contains(path, text) || bytes.Contains(data, []byte(text)) {
			paths = append(paths, path)
		}
		if os.IsNotExist(err) { // collected meanwhile
			return nil
		}
		return err
	}))
	return paths
}

// balances is a projection of each member's quantity.
func balances() journalfs.Projection {
	return journalfs.Projection{Name: "balances", BatchSize: 10, Apply: func(ctx context.Context, s *journalfs.State, e journalfs.Entry) error {
		return addTo(ctx, s, e.Member, e.Delta())
	}}
}

func addTo(ctx context.Context, s *journalfs.State, key string, delta int64) error {
	var sum int64
	if _, err := s.Get(ctx, key, &sum); err != nil {
		return err
	}
	if sum+delta == 0 {
		return s.Delete(key)
	}
	return s.Put(key, sum+delta)
}

func stateOf(ctx context.Context, j *journalfs.Journal, name string) (map[string]string, error) {
	raw, err := j.ListState(ctx, name, "")
	state := map[string]string{}
	for key, value := range raw {
		state[key] = string(value)
	}
	return state, err
}

func (f *fixture) state(name string) map[string]string {
	f.t.Helper()
	state, err := stateOf(f.t.Context(), f.Journal, name)
	require.NoError(f.t, err)
	return state
}

func (f *fixture) totalsAsState(by journalfs.Grouping) map[string]string {
	f.t.Helper()
	totals, err := f.TotalsBy(f.t.Context(), journalfs.Filter{}, by)
	require.NoError(f.t, err)
	state := map[string]string{}
	for _, total := range totals {
		state[total.Group] = fmt.Sprint(total.Quantity)
	}
	return state
}

func (f *fixture) status(name string) journalfs.ProjectionStatus {
	f.t.Helper()
	status, err := f.Status(f.t.Context())
	require.NoError(f.t, err)
	for _, p := range status.Projections {
		if p.Name == name {
			return p
		}
	}
	require.FailNow(f.t, "no such projection", name)
	return journalfs.ProjectionStatus{}
}
