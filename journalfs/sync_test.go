package journalfs_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

// named is a journal with the name that its peers know it by.
type named struct {
	*journalfs.Journal
	name string
}

// push syncs in one direction. If cut is not nil, it shortens the stream.
func push(ctx context.Context, from, to named, cut func([]byte) []byte) (sent journalfs.Sent, report journalfs.MergeReport, err error) {
	var stream bytes.Buffer
	point, err := to.Received(ctx, from.name)
	if err == nil {
		err = from.Acknowledge(ctx, to.name, point)
	}
	if err == nil {
		sent, err = from.Send(ctx, &stream, point)
	}
	if err != nil {
		return sent, report, err
	}
	if cut != nil {
		stream.Truncate(len(cut(stream.Bytes())))
	}
	report, err = to.Merge(ctx, from.name, &stream, nil)
	if err != nil {
		return sent, report, err
	}
	return sent, report, from.Acknowledge(ctx, to.name, report.Point)
}

func (f *fixture) pushTo(to *fixture) (journalfs.Sent, journalfs.MergeReport) {
	f.t.Helper()
	sent, report, err := push(f.t.Context(), named{f.Journal, "sender"}, named{to.Journal, "receiver"}, nil)
	require.NoError(f.t, err)
	report.Point = ""
	return sent, report
}

func (f *fixture) stream() string {
	var stream strings.Builder
	require.NoError(f.t, errorOf(f.Send(f.t.Context(), &stream, "")))
	return stream.String()
}

func clockAt(offset time.Duration) *journalfs.Options {
	return &journalfs.Options{Clock: func() time.Time { return noon.Add(offset) }, MaxAge: -1, MaxAhead: -1}
}

func TestOnlyNewEntriesAreSentEvenAfterAnErasureOrATrim(t *testing.T) {
	a, b := simulated(t, atNoon()).layered(), simulated(t, atNoon())
	b.record(activity(500))
	for i, step := range []struct {
		change func()
		want   journalfs.MergeReport
	}{
		{func() {}, journalfs.MergeReport{New: 100}},
		{func() {}, journalfs.MergeReport{}},
		{func() { a.cancel("k1"); a.record(byZoe(1)) }, journalfs.MergeReport{New: 2}},
		{func() { require.NoError(t, errorOf(a.Erase(t.Context(), "user:zoe"))) }, journalfs.MergeReport{Erased: journalfs.Erased{Removed: 1}}},
		{func() { a.trim(101); a.record(activity(500)) }, journalfs.MergeReport{Duplicate: 1}},
	} {
		step.change()
		sent, report := a.pushTo(b)
		assert.Equal(t, journalfs.Sent{Entries: step.want.New + step.want.Duplicate}, sent, i)
		assert.Equal(t, step.want, report, i)
	}
	assert.Equal(t, upTo(102), positions(b.all()))
	require.NoError(t, noTrace(b.dir))
	b.requireSound()
	sent, _ := a.pushTo(simulated(t, atNoon()))
	assert.Equal(t, journalfs.Sent{Entries: 1, Missed: true}, sent)
}

func TestTrimWaitsForAPeer(t *testing.T) {
	a, b := simulated(t, atNoon()).layered(), simulated(t, atNoon())
	a.pushTo(b)
	a.record(activity(100))
	_, err := a.Trim(t.Context(), journalfs.TrimOptions{Through: 101})
	require.ErrorIs(t, err, journalfs.ErrStillNeeded)
	require.ErrorContains(t, err, `peer "receiver", which has read through position 100`)
	a.trim(100)
	require.NoError(t, a.ForgetPeer(t.Context(), "receiver"))
	require.ErrorIs(t, a.ForgetPeer(t.Context(), "receiver"), journalfs.ErrNotFound)
	a.trim(101)
	b.trim(100) // its only peer does not read it

	for _, name := range []string{"..", "a/b", strings.Repeat("é", 64)} {
		require.NoError(t, b.Acknowledge(t.Context(), name, "999-0-0"))
		status, err := b.Status(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []journalfs.PeerStatus{{Name: name}}, status.Peers)
		require.NoError(t, b.ForgetPeer(t.Context(), name))
	}
}

func TestARestoredSenderStartsAgain(t *testing.T) {
	a, b, dir := fresh(t), simulated(t, atNoon()), filepath.Join(t.TempDir(), "backup")
	a.record(activity(1))
	require.NoError(t, errorOf(a.db.Backup(t.Context(), dir, nil)))
	a.recordRange(2, 4)
	a.pushTo(b)
	restored := open(t, dir, nil, atNoon())
	restored.record(activity(9))
	restored.record(activity(3)) // the same entry at the same position as before
	sent, report := restored.pushTo(b)
	assert.Equal(t, journalfs.Sent{Entries: 3, Restarted: true}, sent)
	assert.Equal(t, journalfs.MergeReport{New: 1, Duplicate: 2}, report)
}

func TestAnErasureRefusesEarlierEntriesButNotLaterOnes(t *testing.T) {
	office, till := simulated(t, atNoon()), simulated(t, clockAt(-time.Minute))
	till.record(byZoe(1))
	till.record(aboutZoe(2))
	till.cancel(byZoe(1).Key)
	till.catchUp(balances())
	require.NoError(t, errorOf(office.Erase(t.Context(), "user:zoe")))
	office.requireSound()
	_, report := till.pushTo(office)
	assert.Equal(t, journalfs.MergeReport{New: 1, Refused: 2}, report)
	require.NoError(t, noTrace(office.dir))
	assert.False(t, office.record(aboutZoe(2)).New)

	_, report = office.pushTo(till)
	assert.Equal(t, journalfs.Erased{Removed: 2, Cleared: 1}, report.Erased)
	require.NoError(t, noTrace(till.dir))
	till.record(byZoe(3)) // after the erasure, although its clock says otherwise
	till.pushTo(office)
	assert.Len(t, office.read(journalfs.Filter{Member: "user:zoe"}), 1)
}

func TestASecondErasureCoversWhatFollowedOneUnderAClockAhead(t *testing.T) {
	wrong, office, till := simulated(t, clockAt(1000*time.Hour)), simulated(t, atNoon()), simulated(t, atNoon())
	require.NoError(t, errorOf(wrong.Erase(t.Context(), "user:zoe")))
	wrong.pushTo(office)
	wrong.pushTo(till)
	till.record(byZoe(1))
	require.NoError(t, errorOf(office.Erase(t.Context(), "user:zoe")))
	_, report := till.pushTo(office)
	assert.Equal(t, journalfs.MergeReport{Refused: 1}, report)
}

func TestAPeersErasureWorksOnAFullDisk(t *testing.T) {
	office := simulated(t, atNoon())
	till, disk := fillable(t)
	for i := range 3 {
		till.record(byZoe(i))
		till.recordRange(i*1000, (i+1)*1000)
		till.cancel(byZoe(i).Key)
	}
	require.NoError(t, errorOf(office.Erase(t.Context(), "user:zoe")))
	require.NoError(t, errorOf(till.db.GC(t.Context())))
	disk.SetCapacity(disk.Used())
	_, report := office.pushTo(till)
	assert.Equal(t, journalfs.Erased{Removed: 6}, report.Erased)
	require.NoError(t, noTrace(till.dir))
	assert.Len(t, till.all(), 3000)
}

func TestACancellationMayArriveFirst(t *testing.T) {
	a, b := simulated(t, atNoon()), simulated(t, atNoon())
	a.record(activity(1))
	early := a.stream()
	a.cancel("k1")
	a.trim(1)
	a.pushTo(b)
	report, err := b.Merge(t.Context(), "other", strings.NewReader(early), nil)
	require.NoError(t, err)
	assert.Equal(t, int64(1), report.Duplicate)
	require.NoError(t, b.ForgetGap(t.Context(), "sender"))
	assert.Empty(t, b.totalsAsState(journalfs.ByMember))
}

func TestOneKeyWithTwoMeaningsIsAConflict(t *testing.T) {
	a, b, theirs := simulated(t, atNoon()), simulated(t, atNoon()), activity(1)
	theirs.Member = "user:zoe"
	a.record(theirs)
	a.record(activity(2))
	b.record(activity(1))
	for _, failure := range []error{fs.ErrPermission, nil} {
		report, err := b.Merge(t.Context(), "sender", strings.NewReader(a.stream()), &journalfs.MergeOptions{
			OnConflict: func(e journalfs.Entry, c *journalfs.ConflictError) error {
				assert.Equal(t, []any{theirs, activity(1), "member"}, []any{e.Activity, c.Stored.Activity, c.Part})
				return failure
			},
		})
		require.ErrorIs(t, err, failure)
		assert.Equal(t, int64(1), report.Conflicts)
		sent, err := a.Send(t.Context(), new(bytes.Buffer), report.Point)
		require.NoError(t, err)
		assert.Equal(t, failure != nil, sent.Entries > 0, "a conflict that was not handled comes again")
	}
	require.NoError(t, errorOf(a.Erase(t.Context(), "user:zoe")))
	a.pushTo(b)
	assert.Len(t, b.all(), 2, "the erasure of their meaning leaves ours")
}

func TestABadStreamChangesNoEntry(t *testing.T) {
	a, b := simulated(t, atNoon()), simulated(t, atNoon())
	a.recordRange(0, 2)
	good := a.stream()
	lines := strings.SplitAfter(good, "\n")
	bad := []string{
		"", strings.Join(lines[1:], ""), strings.Replace(good, `"1"`, `"2"`, 1), strings.Replace(good, "user:1", "nobody", 1),
		lines[0] + strings.Repeat(" ", 1<<20), lines[0] + strings.Repeat(lines[2], 4097) + lines[4], lines[0] + lines[2] + lines[5],
		lines[0] + `{"kind":"erasure","idempotency_key":"00:salt:1"}` + "\n" + lines[4],
		lines[0] + lines[2] + `{"kind":"point","idempotency_key":"../x"}` + "\n",
	}
	for size := 1; size < len(good)-len(lines[5])-2; size += 7 {
		bad = append(bad, good[:size])
	}
	for _, stream := range bad {
		require.ErrorIs(t, errorOf(b.Merge(t.Context(), "a", strings.NewReader(stream), nil)), journalfs.ErrBadStream, "%.300s", stream)
	}
	report, err := b.Merge(t.Context(), "a", strings.NewReader(good), &journalfs.MergeOptions{DryRun: true})
	require.NoError(t, err)
	assert.Equal(t, int64(2), report.New)
	assert.Empty(t, b.all())
}

func TestACutStreamGoesOnFromItsLastPart(t *testing.T) {
	a, b := simulated(t, atNoon()), simulated(t, atNoon())
	a.recordRange(0, 5000)
	_, report, err := push(t.Context(), named{a.Journal, "sender"}, named{b.Journal, "receiver"}, func(s []byte) []byte { return s[:len(s)-1000] })
	require.ErrorIs(t, err, journalfs.ErrBadStream)
	sent, _ := a.pushTo(b)
	assert.Equal(t, []int64{4096, 904}, []int64{report.New, sent.Entries})
	assert.Equal(t, a.all(), b.all())
}

func FuzzMerge(f *testing.F) {
	a := simulated(f, atNoon())
	a.record(byZoe(1))
	require.NoError(f, errorOf(a.Erase(f.Context(), "user:zoe")))
	a.record(activity(2))
	a.cancel("k2")
	f.Add(a.stream())
	a.close()
	f.Fuzz(func(t *testing.T, stream string) {
		b := simulated(t, atNoon())
		b.record(byZoe(2))
		if _, err := b.Merge(t.Context(), "a", strings.NewReader(stream), nil); err != nil {
			require.ErrorIs(t, err, journalfs.ErrBadStream)
		}
		b.requireSound()
	})
}

func TestRoleOf(t *testing.T) {
	f := simulated(t, atNoon())
	for class, want := range map[string]journalfs.ClassRole{
		"journal": journalfs.JournalClass, "journal.state": journalfs.StateClass, "orders": journalfs.OrdinaryClass, "orders.state": journalfs.OrdinaryClass,
	} {
		role, err := journalfs.RoleOf(t.Context(), f.db, class)
		require.NoError(t, err)
		assert.Equal(t, want, role, class)
	}
}

// meetings is some journals, with clocks that differ, that record, cancel, erase and sync in any order.
type meetings struct {
	journals  []named
	recorded  map[string]journalfs.Activity
	cancelled map[string]bool
	erased    map[string]bool
}

func (m *meetings) any(t *rapid.T) named {
	return m.journals[rapid.IntRange(0, len(m.journals)-1).Draw(t, "journal")]
}

func (m *meetings) Record(t *rapid.T) {
	n := rapid.IntRange(0, 20).Draw(t, "activity")
	a := activity(n)
	a.Member, a.Object = fmt.Sprint("user:", n%4), fmt.Sprint("user:", n%5)
	if _, err := m.any(t).Record(t.Context(), a); err != nil {
		require.ErrorIs(t, err, journalfs.ErrErased)
		return
	}
	m.recorded[a.Key] = a
}

func (m *meetings) Cancel(t *rapid.T) {
	j := m.any(t)
	entries, err := collect(j.Read(t.Context(), journalfs.Filter{}))
	require.NoError(t, err)
	if len(entries) > 0 {
		key := rapid.SampledFrom(entries).Draw(t, "entry").Key
		require.NoError(t, errorOf(j.Cancel(t.Context(), key)))
		m.cancelled[key] = true
	}
}

func (m *meetings) Erase(t *rapid.T) {
	member := fmt.Sprint("user:", rapid.IntRange(0, 1).Draw(t, "member"))
	require.NoError(t, errorOf(m.any(t).Erase(t.Context(), member)))
	m.erased[member] = true
}

func (m *meetings) Push(t *rapid.T) {
	share := rapid.SampledFrom([]int{100, 100, 100, 30, 80}).Draw(t, "percent")
	_, report, err := push(t.Context(), m.any(t), m.any(t), func(s []byte) []byte { return s[:len(s)*share/100] })
	if share < 100 {
		require.ErrorIs(t, err, journalfs.ErrBadStream)
	} else {
		require.NoError(t, err)
	}
	require.Zero(t, report.Conflicts)
}

func (*meetings) Check(*rapid.T) {}

// circle passes everything round until a round changes nothing.
func (m *meetings) circle(t *rapid.T) {
	for quiet, round := 0, 0; quiet < 2; round++ {
		require.Less(t, round, 8)
		quiet++
		for i, from := range m.journals {
			_, report, err := push(t.Context(), from, m.journals[(i+1)%len(m.journals)], nil)
			require.NoError(t, err)
			require.Zero(t, report.Conflicts)
			if report.New > 0 || report.Erased != (journalfs.Erased{}) {
				quiet = 0
			}
		}
	}
}

func TestJournalsThatHaveMetAgree(t *testing.T) {
	crashtest.Property(t, 15, 2000, func(t *rapid.T) {
		m := &meetings{recorded: map[string]journalfs.Activity{}, cancelled: map[string]bool{}, erased: map[string]bool{}}
		process := simfs.New(simfs.Options{}).Start(nil)
		defer process.Exit()
		db, err := persist.Open(process.Path("store"), nil)
		require.NoError(t, err)
		defer func() { require.NoError(t, db.Close()) }()
		for _, name := range []string{"a", "b", "c"} {
			opts := clockAt(rapid.SampledFrom([]time.Duration{0, time.Second, -1000 * time.Hour, 1000 * time.Hour}).Draw(t, "clock"))
			opts.Class = name
			j, err := journalfs.Open(db, opts)
			require.NoError(t, err)
			defer func() { require.NoError(t, j.Close()) }()
			m.journals = append(m.journals, named{j, name})
		}
		t.Repeat(rapid.StateMachineActions(m))
		m.circle(t)
		for _, by := range []journalfs.Grouping{journalfs.ByMember, journalfs.ByObject, journalfs.ByDay} {
			want, err := m.journals[0].TotalsBy(t.Context(), journalfs.Filter{}, by)
			require.NoError(t, err)
			for _, j := range m.journals[1:] {
				got, err := j.TotalsBy(t.Context(), journalfs.Filter{}, by)
				require.NoError(t, err)
				require.Equal(t, want, got)
			}
		}
		for key, a := range m.recorded {
			if !m.erased[a.Member] {
				cancelled, err := m.journals[0].IsCancelled(t.Context(), key)
				require.NoError(t, err)
				require.Equal(t, m.cancelled[key], cancelled)
			}
		}
	})
}
