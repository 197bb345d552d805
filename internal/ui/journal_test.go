package ui

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
	"github.com/fsjournal/fsjournal/persist/replica"
)

// record records an activity of quantity 2 every four hours for ten days, from 1 March 2026.
func (f fixture) record() *journalfs.Journal {
	j, err := journalfs.Open(f.db, &journalfs.Options{Class: "events", MaxAge: -1, MaxAhead: -1})
	require.NoError(f.t, err)
	f.t.Cleanup(func() { require.NoError(f.t, j.Close()) })
	var all []journalfs.Activity
	for i := range 60 {
		all = append(all, journalfs.Activity{
			Key: fmt.Sprint("k", i), Member: fmt.Sprint("member:", i%2), Verb: "order.paid", Quantity: 2,
			OccurredAt: time.Date(2026, 3, 1, 4*i, 0, 0, 0, time.UTC),
		})
	}
	_, err = j.RecordBatch(f.t.Context(), all)
	require.NoError(f.t, err)
	return j
}

const barLabel = `<title>([^<]*: count[^<]*)`

func TestJournalFiltersAndChart(t *testing.T) {
	f := newFixture(t)
	j := f.record()
	assert.Equal(t, "/journal?class=events", f.get("/journal").header.Get("Location"))
	positions, pages := f.walk("/journal?class=events", `position">(\d+)`)
	require.Len(t, positions, 60)
	assert.Equal(t, []any{"60", "1", 2}, []any{positions[0], positions[59], pages})

	whole := f.ok("/journal?class=events")
	assert.Len(t, whole.all(barLabel), 10)
	assert.Equal(t, "2026-03-01: count 6, quantity 12", whole.all(barLabel)[0])
	assert.Len(t, f.ok(whole.all(`<a href="([^"]*)" tabindex`)[3]).all(barLabel), 6, "a bar leads to its hours")
	tokyo := f.ok("/journal?class=events&tz=Asia/Tokyo&member=member:0&until=2026-03-02&by=day")
	assert.Equal(t, []string{"2026-03-01: count 2, quantity 4"}, tokyo.all(barLabel))
	assert.Contains(t, tokyo.text(), "2026-03-01 17:00:00 member:0")

	for _, mistake := range []string{"member=nokind", "verb=A%20B", "since=someday", "tz=Nowhere"} {
		r := f.get("/journal?class=events&" + mistake)
		assert.Equal(t, http.StatusBadRequest, r.status, mistake)
		assert.Regexp(t, `(?s)<form.*role="alert"`, r.body, mistake)
		assert.NotContains(t, r.body, `class="empty"`, mistake)
	}

	require.NoError(t, j.SetCheckpoint(t.Context(), "mailer", 20))
	assert.Contains(t, f.ok("/health").text(), "mailer projection 2040")
	_, err := j.Trim(t.Context(), journalfs.TrimOptions{Through: 6})
	require.NoError(t, err)
	trimmed := f.ok("/journal?class=events")
	assert.Len(t, trimmed.all(barLabel), 9)
	assert.Contains(t, trimmed.text(), "up to position 6 were trimmed")
}

func TestADamagedJournalIsNotEmpty(t *testing.T) {
	f := newFixture(t)
	f.record()
	require.NoError(t, f.db.Checkpoint(t.Context()))
	files, _, err := firstRows(f.db.Search(t.Context(), persist.Query{Class: "events", Prefix: "recent/"}), 1)
	require.NoError(t, err)
	content, err := os.ReadFile(f.db.Path(files[0]))
	require.NoError(t, err)
	f.overwrite(files[0], "not an entry\n")
	for _, target := range []string{"/journal?class=events", "/health"} {
		r := f.get(target)
		assert.Regexp(t, `role="alert">[^<]*recent`, r.body, target)
		assert.NotRegexp(t, `class="(empty|good)"`, r.body, target)
	}
	f.overwrite(files[0], string(content))
}

func TestQueue(t *testing.T) {
	f := newFixture(t)
	q, err := queue.Open(t.Context(), f.db, "mail", &queue.Options{Attempts: 1})
	require.NoError(t, err)
	require.NoError(t, f.db.Transact(t.Context(), func(tx *persist.Tx) (err error) {
		for i := 0; i < pageRows+2 && err == nil; i++ {
			_, err = q.In(tx).Put(t.Context(), fmt.Sprint("job ", i))
		}
		return err
	}))
	_, err = q.Put(t.Context(), "a reminder", queue.Delay(time.Hour), queue.Unique("remind/44"))
	require.NoError(t, err)
	job, err := q.TryTake(t.Context())
	require.NoError(t, err)
	require.NoError(t, job.Fail(t.Context(), errors.New("no such mailbox")))

	jobs, pages := f.walk("/queue?class=mail", `<bdi>(job \d+)`)
	assert.Len(t, jobs, pageRows+1)
	assert.Equal(t, 2, pages)
	assert.Regexp(t, `Due 51 ?Delayed 1 ?Dead 1 .* attempts: 1 job 0 no such mailbox`, f.ok("/queue?class=mail&list=dead").text())
	assert.Regexp(t, `due .* unique: remind/44 a reminder`, f.ok("/queue?class=mail&list=later").text())
}

func TestConflicts(t *testing.T) {
	f := newFixture(t)
	other := fixture{t: t, db: openStore(t, filepath.Join(t.TempDir(), "other"), nil)}
	for side, store := range []fixture{other, f} {
		var b persist.Batch
		for i := range conflictRows + 1 {
			b.Store("prices", fmt.Sprint("item", i), fmt.Sprint("price ", side))
		}
		store.commit(&b)
	}
	assert.Contains(t, f.ok("/conflicts").text(), "no conflicts")
	near, far := net.Pipe()
	var serving sync.WaitGroup
	serving.Go(func() {
		_, err := replica.New(other.db, nil).Serve(t.Context(), far, replica.Access{Read: replica.Only("prices"), Write: replica.Only("prices")})
		assert.NoError(t, err)
	})
	_, err := replica.New(f.db, nil).Sync(t.Context(), near, nil)
	require.NoError(t, errors.Join(err, near.Close()))
	serving.Wait()

	losers, pages := f.walk("/conflicts", `"removed">price (\d)</div><div class="added">price \d`)
	assert.Len(t, losers, conflictRows+1)
	assert.Equal(t, 2, pages)
}

func TestHealthNamesEachProblem(t *testing.T) {
	now := time.Now()
	sound := persist.Health{Writers: 1, DiskBytes: 1 << 40, FreeBytes: 1 << 30, LastFailure: &persist.Failure{Time: now.Add(-time.Hour)}}
	assert.Empty(t, problemsIn(sound, now))
	for want, spoil := range map[string]func(*persist.Health){
		"Writes fail":   func(h *persist.Health) { h.Blocked = true },
		"did not close": func(h *persist.Health) { h.NeedsRecovery = true },
		"overdue":       func(h *persist.Health) { h.CheckpointLag = time.Hour },
		"has failed":    func(h *persist.Health) { h.LastFailure = &persist.Failure{Time: now} },
		"nearly full":   func(h *persist.Health) { h.FreeBytes = 1 << 20 },
		"inodes":        func(h *persist.Health) { h.Inodes, h.FreeInodes = 1e6, 5 },
	} {
		h := sound
		spoil(&h)
		problems := problemsIn(h, now)
		require.Len(t, problems, 1)
		assert.Contains(t, problems[0], want)
	}
}
