package persist_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

// moveToCopy goes on in a copy of the store that has kept no times or attributes.
func (s *skewedStore) moveToCopy() {
	require.NoError(s.t, s.Close())
	copied := filepath.Join(s.t.TempDir(), "copy")
	require.NoError(s.t, os.CopyFS(copied, os.DirFS(s.dir)))
	s.dir = copied
	s.reopen(false)
}

// adoptFiles has the store record checksums, which moves the files' change times.
func (s *skewedStore) adoptFiles() {
	collect(s.t, s.Changes(s.t.Context(), persist.Cursor{}, persist.ChangeQuery{}))
}

func (s *skewedStore) searched(key string) persist.Version {
	versions := collect(s.t, s.Search(s.t.Context(), persist.Query{Class: "c", Prefix: key}))
	require.Len(s.t, versions, 1)
	return versions[0]
}

func (s *skewedStore) requireConflict(v persist.Version) {
	s.t.Helper()
	_, err := s.Store(s.t.Context(), "c", v.Key, "over the edit", persist.IfVersion(v))
	require.ErrorIs(s.t, err, persist.ErrConflict)
}

func TestVersionsAreTheSameInACopy(t *testing.T) {
	for _, adopted := range []bool{false, true} {
		s := newSkewedStore(t, 0, persist.Retention{})
		written := s.put("k", "value")
		s.moveToCopy()
		if adopted {
			s.adoptFiles()
		}
		read, err := s.Get(t.Context(), "c", "k")
		require.NoError(t, err)
		assert.Equal(t, written, read.Version)
		assert.Equal(t, written, s.searched("k"))
		assert.Equal(t, []persist.Version{written}, collect(t, s.History(t.Context(), "c", "k")))
		s.put("k", "saved", persist.IfVersion(written))
	}
}

func TestAnEditInACopyIsAConflict(t *testing.T) {
	s := newSkewedStore(t, 0, persist.Retention{})
	edited, replaced := s.put("edited", "value"), s.put("replaced", "value")
	older := filepath.Join(t.TempDir(), "older")
	require.NoError(t, os.WriteFile(older, []byte("older"), 0o600))
	require.NoError(t, os.Chtimes(older, time.Time{}, time.Now().Add(-time.Hour)))
	s.moveToCopy()
	s.adoptFiles()
	require.NoError(t, os.WriteFile(s.Path(edited), []byte("edit"), 0o600))
	require.NoError(t, os.Rename(older, s.Path(replaced)))
	for range 2 {
		s.requireConflict(edited)
		s.requireConflict(replaced)
		s.reopen(false)
		s.adoptFiles()
	}
}

func TestSearchingAgainGetsPastAnEdit(t *testing.T) {
	s := newSkewedStore(t, 0, persist.Retention{})
	s.put("k", "value")
	before := s.searched("k")
	require.NoError(t, os.WriteFile(s.Path(before), []byte("edit"), 0o600))
	s.requireConflict(before)
	after := s.searched("k")
	s.requireConflict(before)
	read, err := s.Get(t.Context(), "c", "k")
	require.NoError(t, err)
	assert.Equal(t, read.Version, after)
	s.put("k", "saved", persist.IfVersion(after))
}

func TestPurgeInACopyTakesNoOtherKeyOfTheBatchForACopy(t *testing.T) {
	s := newSkewedStore(t, 0, persist.Retention{})
	var b persist.Batch
	b.Store("c", "a", "same")
	b.Store("c", "b", "same")
	_, err := s.Commit(t.Context(), &b)
	require.NoError(t, err)
	s.moveToCopy()
	s.adoptFiles()
	require.NoError(t, s.Purge(t.Context(), "c", "a"))
	assert.Equal(t, []string{"b"}, s.keys())
}

func TestPurgeFollowsTwoRenamesInOneBatch(t *testing.T) {
	s := newSkewedStore(t, 0, persist.Retention{All: true})
	first := s.put("a", "secret")
	var b persist.Batch
	b.Rename("c", "a", "b")
	b.Rename("c", "b", "z")
	_, err := s.Commit(t.Context(), &b)
	require.NoError(t, err)
	require.NoError(t, s.Purge(t.Context(), "c", "z"))
	assert.NoFileExists(t, s.Path(first))
}
