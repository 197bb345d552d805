package journalfs_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

func (f *fixture) leave(name, content string) string {
	path := filepath.Join(f.dir, filepath.FromSlash(name))
	require.NoError(f.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(f.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestErasureNamesCopiesAndLeavesThem(t *testing.T) {
	const line, at = `{"member":"user:zoe"}`, ".20260102T030405_000000000Z"
	for name, content := range map[string]string{
		"journal/recent/000000000001" + at + ".jsonl.bak":                 line,
		"journal/recent.old/000000000001" + at + ".jsonl":                 line,
		"journal/.hidden/deep/notes":                                      line,
		"journal/packs/old.gz":                                            "\x1f\x8b",
		"journal.state/balances/0/points" + at + ".json~":                 "2",
		"journal.state/forgotten/0/user%3Azoe" + at + ".json":             "2",
		".fsjournal/aside/1/.fsjournal/log.0":                             "\x00" + line,
		".fsjournal/aside/2/journal/recent/000000000001" + at + ".jsonl~": line,
	} {
		f := fresh(t)
		f.record(byZoe(1))
		f.catchUp(balances())
		path := f.leave(name, content)
		harmless := f.leave("journal/README", "user:zoey and superuser:zoe")
		erased, err := f.Erase(t.Context(), "user:zoe")
		require.ErrorIs(t, err, persist.ErrCopies, name)
		require.ErrorContains(t, err, path)
		assert.NotContains(t, err.Error(), harmless)
		assert.Equal(t, journalfs.Erased{Removed: 1}, erased)
		assert.Empty(t, f.all())

		require.NoError(t, os.Remove(path))
		_, err = f.Erase(t.Context(), "user:zoe")
		require.NoError(t, err, name)
		assert.Equal(t, []string{harmless}, f.tracesOfZoe())
	}
}

func TestErasureNamesAPackThatWasCopiedBack(t *testing.T) {
	f := fresh(t).layered()
	f.leave("journal/packs/000000000001-000000000002.20260102T030405_000000000Z.jsonl", `{"member":"user:zoe"}`)
	_, err := f.Erase(t.Context(), "user:zoe")
	require.ErrorContains(t, err, "000000000001-000000000002")
}

func TestRetentionIsKept(t *testing.T) {
	dir := t.TempDir()
	db, err := persist.Open(dir, nil)
	require.NoError(t, err)
	classes := []string{"journal", "journal.state"}
	for _, class := range classes {
		require.NoError(t, db.SetRetention(t.Context(), class, persist.Retention{All: true}))
	}
	require.NoError(t, db.Close())

	f := open(t, dir, nil, atNoon())
	f.record(byZoe(1))
	f.requireRightBalances()
	f.record(byZoe(2))
	f.layered().requireRightBalances()
	require.NoError(t, f.PackNow(t.Context(), true))
	f = f.reopen()
	for _, class := range classes {
		retention, err := f.db.Retention(class)
		require.NoError(t, err)
		assert.Equal(t, persist.Retention{All: true, Permanent: true}, retention)
	}
	assert.Greater(t, len(f.files("manifest.*.json")), 1)
	assert.Equal(t, upTo(102), positions(f.all()))

	_, err = f.Erase(t.Context(), "user:zoe")
	require.NoError(t, err)
	assert.Empty(t, f.tracesOfZoe())
	f.requireRightBalances()
}

func TestCancellationArrivesAfterItsObjectWasErased(t *testing.T) {
	for _, format := range []journalfs.Format{journalfs.JSONLines, journalfs.CSV} {
		box, office, late := fresh(t), fresh(t), fresh(t)
		box.record(aboutZoe(1))
		box.record(aboutZoe(2))
		first := box.export(format)
		office.importText(first, plainly)
		_, err := box.Erase(t.Context(), "user:zoe")
		require.NoError(t, err)
		box.cancel("k1")
		for _, c := range []struct {
			into *fixture
			text string
		}{{office, box.export(format)}, {late, box.export(format)}, {late, first}} {
			_, refusals := c.into.importText(c.text, plainly)
			assert.Empty(t, refusals)
			assert.Equal(t, box.totalsAsState(journalfs.ByMember), c.into.totalsAsState(journalfs.ByMember))
		}
		assert.Empty(t, late.tracesOfZoe())
		_, refusals := office.importText(strings.ReplaceAll(first, "user:zoe", "user:other"), plainly)
		assert.Len(t, refusals, 2, "another object is still a conflict")
	}
}
