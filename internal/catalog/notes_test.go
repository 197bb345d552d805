package catalog

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/wal"
)

func (x *fixture) note(kind wal.NoteKind, v disk.Version) {
	x.t.Helper()
	require.NoError(x.t, x.log.Write(x.t.Context(), func(_ wal.Pos, last int64) ([]wal.Op, int64, error) {
		return []wal.Op{{Version: v, Note: kind}}, last, nil
	}))
}

func TestAFeedEndsWithTheFilesStateWhenANoteIsOutOfDate(t *testing.T) {
	x := newFixture(t, 0, true)
	versions := x.put("returned", "gone")
	feed := x.subscribe(Range{Class: "c"})
	x.note(wal.NoteRemoved, versions[0])
	x.note(wal.NoteByHand, versions[1])
	require.NoError(t, os.Remove(x.dir.Path(versions[1])))

	live := map[string]bool{}
	for _, change := range x.take(feed) {
		live[change.Name] = change.Live()
	}
	require.Equal(t, map[string]bool{"returned": true, "gone": false}, live)
}

func TestANoteDoesNotBringBackAVersionThatIsNowALink(t *testing.T) {
	x := newFixture(t, 0, true)
	versions := x.put("linked", "other")
	feed := x.subscribe(Range{Class: "c"})
	require.NoError(t, os.Remove(x.dir.Path(versions[0])))
	if err := os.Symlink(x.dir.Path(versions[1]), x.dir.Path(versions[0])); err != nil {
		t.Skip("this system makes no symbolic links:", err)
	}
	x.note(wal.NoteRemoved, versions[0])

	changes := x.take(feed)
	require.NotEmpty(t, changes)
	require.False(t, changes[len(changes)-1].Live())
	_, err := x.Stat(versions[0])
	require.ErrorIs(t, err, os.ErrNotExist)
}
