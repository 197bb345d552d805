package journalfs_test

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

// model is what a journal should hold, worked out the slow and obvious way.
type model struct {
	entries []journalfs.Entry
	last    int64
	erased  map[string]bool // keys and members
}

func (m model) find(key string, kind journalfs.Kind) int {
	return slices.IndexFunc(m.entries, func(e journalfs.Entry) bool { return e.Key == key && e.Kind == kind })
}

func (m model) with(a journalfs.Activity, kind journalfs.Kind) model {
	m.last++
	e := journalfs.Entry{Activity: a, Position: m.last, Kind: kind, RecordedAt: noon}
	if kind == journalfs.Recorded && (m.erased[a.Member] || m.erased[a.Object]) {
		e.RecordedAt = noon.Add(time.Second)
	}
	m.entries = append(slices.Clip(m.entries), e)
	return m
}

func (m model) record(list ...journalfs.Activity) model {
	for _, a := range list {
		if m.find(a.Key, journalfs.Recorded) < 0 && !m.erased[a.Key] {
			m = m.with(a, journalfs.Recorded)
		}
	}
	return m
}

func (m model) cancel(key string) model {
	if i := m.find(key, journalfs.Recorded); i >= 0 && m.find(key, journalfs.Cancelled) < 0 {
		return m.with(m.entries[i].Activity, journalfs.Cancelled)
	}
	return m
}

func (m model) erase(member string) model {
	next := model{last: m.last, erased: map[string]bool{member: true}}
	maps.Copy(next.erased, m.erased)
	for _, e := range m.entries {
		if e.Object == member {
			e.Object = ""
		}
		if e.Member == member {
			next.erased[e.Key] = true
		} else {
			next.entries = append(next.entries, e)
		}
	}
	return next
}

func (m model) read(f journalfs.Filter) (list []journalfs.Entry) {
	for _, e := range m.entries {
		verb := len(f.Verbs) == 0 || slices.Contains(f.Verbs, e.Verb) || slices.Contains(f.Verbs, strings.Split(e.Verb, ".")[0]+".*")
		if verb && cmp.Or(f.Member, e.Member) == e.Member && cmp.Or(f.Object, e.Object) == e.Object && e.Position > f.After &&
			!e.OccurredAt.Before(f.Since) && (f.Until.IsZero() || e.OccurredAt.Before(f.Until)) {
			list = append(list, e)
		}
	}
	if f.Reverse {
		slices.Reverse(list)
	}
	if f.Limit > 0 && len(list) > f.Limit {
		list = list[:f.Limit]
	}
	return list
}

func (m model) totals(f journalfs.Filter, by journalfs.Grouping) map[string]journalfs.Total {
	totals := map[string]journalfs.Total{}
	for _, e := range m.read(f) {
		if m.find(e.Key, journalfs.Cancelled) < 0 {
			group := map[journalfs.Grouping]string{"member": e.Member, "object": e.Object, "verb": e.Verb, "day": e.OccurredAt.Format(time.DateOnly)}[by]
			totals[group] = journalfs.Total{Group: group, Count: totals[group].Count + 1, Quantity: totals[group].Quantity + e.Quantity}
		}
	}
	return totals
}

func anyFilter(t *rapid.T, last int64) journalfs.Filter {
	moments := rapid.SampledFrom([]time.Time{{}, {}, {}, noon, noon.Add(-30 * time.Hour), noon.Add(-10*time.Hour + time.Millisecond)})
	return journalfs.Filter{
		Member:  rapid.SampledFrom([]string{"", "", "", "user:1", "user:2", "user:none"}).Draw(t, "member"),
		Object:  rapid.SampledFrom([]string{"", "", "", "page:1", "page:2"}).Draw(t, "object"),
		Verbs:   rapid.SampledFrom([][]string{nil, nil, {"page.*"}, {"order.paid", "page.created"}, {"page"}}).Draw(t, "verbs"),
		Since:   moments.Draw(t, "since"),
		Until:   moments.Draw(t, "until"),
		After:   max(0, rapid.Int64Range(-last, last).Draw(t, "after")),
		Reverse: rapid.Bool().Draw(t, "reverse"),
	}
}

// machine is a journal on a simulated disk, next to its model.
type machine struct {
	model
	dir string
	db  *persist.DB
	j   *journalfs.Journal
}

func (m *machine) open(t *rapid.T) {
	var err error
	m.db, err = persist.Open(m.dir, nil)
	require.NoError(t, err)
	m.j, err = journalfs.Open(m.db, atNoon())
	require.NoError(t, err)
}

func (m *machine) close(t *rapid.T) {
	require.NoError(t, m.j.Close())
	require.NoError(t, m.db.Close())
}

func (m *machine) Record(t *rapid.T) {
	from := rapid.IntRange(0, 300).Draw(t, "from")
	list := activities(from, from+rapid.SampledFrom([]int{1, 3, 25, 40}).Draw(t, "count"))
	results, err := m.j.RecordBatch(t.Context(), list)
	require.NoError(t, err)
	for i, a := range list {
		before := m.last
		m.model = m.record(a)
		if m.erased[a.Key] {
			require.ErrorIs(t, results[i].Err, journalfs.ErrErased)
			continue
		}
		want := journalfs.Appended{Entry: m.entries[m.find(a.Key, journalfs.Recorded)], New: m.last > before, Cancelled: m.find(a.Key, journalfs.Cancelled) >= 0}
		require.Equal(t, journalfs.Result{Appended: want}, results[i])
	}
}

func (m *machine) Cancel(t *rapid.T) {
	if len(m.entries) == 0 {
		t.Skip()
	}
	key := rapid.SampledFrom(m.entries).Draw(t, "entry").Key
	got, err := m.j.Cancel(t.Context(), key)
	require.NoError(t, err)
	m.model = m.cancel(key)
	require.Equal(t, m.entries[m.find(key, journalfs.Cancelled)], got.Entry)
}

func (m *machine) Disturb(t *rapid.T) {
	switch how := rapid.SampledFrom([]string{"pack", "pack", "merge", "reopen", "user:1", "page:2"}).Draw(t, "how"); how {
	case "pack", "merge":
		require.NoError(t, m.j.PackNow(t.Context(), how == "merge"))
	case "reopen":
		m.close(t)
		m.open(t)
	default:
		_, err := m.j.Erase(t.Context(), how)
		require.NoError(t, err)
		m.model = m.erase(how)
	}
}

func (m *machine) Check(t *rapid.T) {
	f := anyFilter(t, m.last)
	by := rapid.SampledFrom([]journalfs.Grouping{"member", "object", "verb", "day"}).Draw(t, "by")
	totals, err := m.j.TotalsBy(t.Context(), f, by)
	require.NoError(t, err)
	require.ElementsMatch(t, slices.Collect(maps.Values(m.totals(f, by))), totals)
	whole, err := m.j.Totals(t.Context(), f)
	require.NoError(t, err)
	require.Equal(t, m.totals(f, "")[""], whole)

	f.Limit = rapid.SampledFrom([]int{0, 0, 1, 30}).Draw(t, "limit")
	got, err := collect(m.j.Read(t.Context(), f))
	require.NoError(t, err)
	require.Equal(t, m.read(f), got)
}

func TestJournalAgreesWithAModel(t *testing.T) {
	crashtest.Property(t, 40, 2000, func(t *rapid.T) {
		process := simfs.New(simfs.Options{}).Start(nil)
		defer process.Exit()
		m := &machine{dir: process.Path("store")}
		m.open(t)
		defer m.close(t)
		t.Repeat(rapid.StateMachineActions(m))
	})
}
