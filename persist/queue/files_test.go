package queue_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

func TestAnUnreadableJobBlocksNoOtherAndIsKept(t *testing.T) {
	onBox(t, &queue.Options{Attempts: 1}, func(t *testing.T, b *box) {
		bad, removed := b.put("bad"), b.put("removed")
		b.put("good")
		b.restart()
		b.proc.SetHook(func(c simfs.Call) error {
			if c.Op == simfs.Open && strings.Contains(c.Path, bad) && strings.HasSuffix(c.Path, ".txt") ||
				(c.Op == simfs.Open || c.Op == simfs.TryLock) && strings.Contains(c.Path, removed) {
				return syscall.EACCES
			}
			return nil
		})
		assert.Equal(t, []string{"good"}, drain(t, b.Queue))
		for range 3 {
			_, err := b.TryTake(t.Context())
			require.ErrorIs(t, err, queue.ErrEmpty)
			require.ErrorIs(t, err, syscall.EACCES)
			time.Sleep(2 * time.Second)
		}
		require.NoError(t, b.Remove(t.Context(), removed))
		jobs := list(t, b.Queue)
		require.Len(t, jobs, 1)
		require.ErrorIs(t, jobs[0].Unreadable, syscall.EACCES)
		b.proc.SetHook(nil)
		b.take("bad", 1)
	})
}

// folder is a closed store whose queue has a job in each state, for a person to handle.
type folder struct {
	t   *testing.T
	dir string
}

func newFolder(t *testing.T) folder {
	f := folder{t, t.TempDir()}
	db, q := open(t, f.dir, &queue.Options{Attempts: 2})
	put(t, q, "dead")
	for attempt := range 2 {
		require.NoError(t, take(t, q, "dead", attempt+1).Retry(t.Context(), errOffline, 0))
	}
	_, err := q.Put(t.Context(), "failed", queue.Unique("k"))
	require.NoError(t, err)
	require.NoError(t, take(t, q, "failed", 1).Retry(t.Context(), errOffline, day))
	put(t, q, "ready")
	require.NoError(t, db.Close())
	return f
}

// files returns the values in one of the queue's folders.
func (f folder) files(name string) (paths []string) {
	for _, path := range filesOf(f.t, filepath.Join(f.dir, "q", name)) {
		if ext := filepath.Ext(path); ext == ".txt" || ext == ".json" {
			paths = append(paths, path)
		}
	}
	require.NotEmpty(f.t, paths)
	return paths
}

func (f folder) overwrite(name, content string) {
	for _, path := range f.files(name) {
		require.NoError(f.t, os.WriteFile(path, []byte(content), 0o600))
	}
}

func (f folder) remove(name string) {
	require.NoError(f.t, os.RemoveAll(filepath.Join(f.dir, "q", name)))
}

// copy copies a folder's first file into another, with the start of its name replaced.
func (f folder) copy(from, to, start string) {
	path := f.files(from)[0]
	data, err := os.ReadFile(path)
	require.NoError(f.t, err)
	require.NoError(f.t, os.WriteFile(filepath.Join(f.dir, "q", to, start+filepath.Base(path)[len(start):]), data, 0o600))
}

func TestFilesThatPeopleHaveHandled(t *testing.T) {
	ready, failed := []string{"ready"}, []string{"failed"}
	for name, c := range map[string]struct {
		handle     func(folder)
		run, left  []string
		keyIsFreed bool
	}{
		"a job is edited":           {handle: func(f folder) { f.overwrite("jobs", "edited") }, run: []string{"edited"}, left: failed},
		"a waiting job is removed":  {handle: func(f folder) { f.remove("later") }, run: ready, keyIsFreed: true},
		"the states are removed":    {handle: func(f folder) { f.remove("tries") }, run: ready, left: failed},
		"the states are garbage":    {handle: func(f folder) { f.overwrite("tries", "{") }, run: ready, left: failed},
		"a state names another key": {handle: func(f folder) { f.overwrite("tries", `{"at":"fsjournal-queue"}`) }, run: ready, left: failed},
		"a key's record is garbage": {handle: func(f folder) { f.overwrite("keys", "[") }, run: ready, left: failed},
		"a key's record is removed": {handle: func(f folder) { f.remove("keys") }, run: ready, left: failed, keyIsFreed: true},
		"a dead job is copied back": {handle: func(f folder) { f.copy("dead", "jobs", "") }, run: []string{"dead", "ready"}, left: failed},
		"a copy has a new name":     {handle: func(f folder) { f.copy("jobs", "jobs", "again") }, run: []string{"ready", "ready"}, left: failed},
		"a copy in later has one":   {handle: func(f folder) { f.copy("jobs", "later", "again") }, run: []string{"ready", "ready"}, left: failed},
		"a due time is made earlier": {handle: func(f folder) {
			path := f.files("later")[0]
			f.copy("later", "later", "1999")
			require.NoError(f.t, os.Remove(path))
		}, run: []string{"failed", "ready"}, keyIsFreed: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFolder(t)
			c.handle(f)
			_, q := open(t, f.dir, &queue.Options{Attempts: 2})
			assert.Equal(t, c.run, drain(t, q))
			left := list(t, q)
			assert.Equal(t, c.left, valuesOf(left))
			_, err := q.Put(t.Context(), "same key", queue.Unique("k"))
			require.NoError(t, err)
			assert.Equal(t, c.keyIsFreed, len(drain(t, q)) == 1)
			for _, job := range left {
				require.NoError(t, q.Remove(t.Context(), job.ID))
			}
			assert.Empty(t, list(t, q))
		})
	}
}

func TestCheckIsContentWithAQueue(t *testing.T) {
	report, err := persist.Check(t.Context(), newFolder(t).dir, nil)
	require.NoError(t, err)
	assert.Empty(t, report)
}

func TestACopyOfADeadJobCanDieBesideIt(t *testing.T) {
	f := newFolder(t)
	f.copy("dead", "jobs", "")
	f.overwrite("dead", "edited")
	_, q := open(t, f.dir, &queue.Options{Attempts: 1})
	require.NoError(t, take(t, q, "dead", 1).Fail(t.Context(), errOffline))
	assert.ElementsMatch(t, []string{"edited", "dead"}, valuesOf(dead(t, q)))
}

func TestAJobThatIsEditedWhileItRunsRunsAgain(t *testing.T) {
	f := newFolder(t)
	_, q := open(t, f.dir, nil)
	job := take(t, q, "ready", 1)
	f.overwrite("jobs", "edited")
	require.ErrorIs(t, job.Ack(t.Context()), persist.ErrConflict)
	require.NoError(t, take(t, q, "edited", 1).Ack(t.Context()))
}

func TestAJobWithALongMadeUpNameIsRetried(t *testing.T) {
	onBox(t, nil, func(t *testing.T, b *box) {
		id := strings.Repeat("n", 200)
		_, err := b.db.Store(t.Context(), "q", "jobs/"+id, "a")
		require.NoError(t, err)
		require.NoError(t, b.take("a", 1).Fail(t.Context(), errOffline))
		b.requireNoneReady()
		b.advance(time.Second)
		assert.Equal(t, id, b.take("a", 2).ID)
	})
}

// The first release made testdata/format1, on 2027-01-04 between 16:00 and 18:00 UTC. Its job
// "backing off" was to wait for a day.
func TestAQueueOfTheFirstReleaseWorksWhole(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/format1")))
	openAt := func(now time.Time, readOnly bool) (*persist.DB, *queue.Queue) {
		db, err := persist.Open(dir, &persist.Options{ReadOnly: readOnly, Clock: func() time.Time { return now }})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, db.Close()) })
		q, err := queue.Open(ctx, db, "q", nil)
		require.NoError(t, err)
		return db, q
	}
	db, q := openAt(today.Add(6*time.Hour), true)
	assert.Equal(t, []string{"backing off", "interrupted", "fresh"}, valuesOf(list(t, q)))
	_, err := q.TryTake(ctx)
	require.ErrorIs(t, err, persist.ErrReadOnly)
	require.NoError(t, db.Close())

	db, q = openAt(today.Add(6*time.Hour), false)
	put(t, q, "new")
	require.NoError(t, take(t, q, "interrupted", 2).Ack(ctx))
	assert.Equal(t, []string{"fresh", "new"}, drain(t, q))
	require.NoError(t, db.Close())

	db, q = openAt(today.Add(2*day), false)
	require.NoError(t, take(t, q, "backing off", 2).Ack(ctx))
	jobs := dead(t, q)
	require.Len(t, jobs, 1)
	assert.Equal(t, []any{"dead", 1, "refused"}, []any{jobs[0].String(), jobs[0].Attempts, jobs[0].Error})
	require.NoError(t, q.Revive(ctx, jobs[0].ID))
	require.NoError(t, take(t, q, "dead", 1).Ack(ctx))
	assert.Equal(t, []string{queue.Marker}, keysOf(t, db, "q"))
}
