package retention

import (
	"encoding/json"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// openDir starts a process on the disk, and opens the store's directory in it.
func openDir(t *testing.T, sim *simfs.Disk) (*disk.Dir, *simfs.Process) {
	t.Helper()
	p := sim.Start(nil)
	t.Cleanup(p.Exit)
	d := disk.At(p.Path("store"))
	require.NoError(t, vfs.MkdirAll(d.FS, d.MetaPath(), d.Perm))
	require.NoError(t, d.MakePage())
	require.NoError(t, d.MapPage(true))
	return d, p
}

func load(t *testing.T, sim *simfs.Disk) *Settings {
	t.Helper()
	d, _ := openDir(t, sim)
	s, err := Load(d)
	require.NoError(t, err)
	return s
}

func set(t *testing.T, s *Settings, r gc.Retention) error {
	return s.Update(t.Context(), "c", func(old *gc.Retention) { *old = r })
}

func policyOf(t *testing.T, s *Settings, class string) Policy {
	t.Helper()
	p, err := s.Of(class)
	require.NoError(t, err)
	return p
}

func writeByHand(t *testing.T, d *disk.Dir, text string) {
	t.Helper()
	require.NoError(t, vfs.ReplaceFile(d.FS, d.Meta(settingsFile), []byte(text), d.Perm))
}

func TestAChangeReachesOtherProcessesAndSurvivesAPowerCut(t *testing.T) {
	sim := simfs.New(simfs.Options{})
	one, other := load(t, sim), load(t, sim)
	want := gc.Retention{Versions: 3, For: time.Hour, Expire: time.Minute}
	require.NoError(t, set(t, one, want))
	assert.Equal(t, want, policyOf(t, other, "c").Retention)
	assert.Equal(t, want, policyOf(t, load(t, sim.Cut(0)), "c").Retention)
}

func TestUnchangedSettingsCostNoSystemCall(t *testing.T) {
	d, p := openDir(t, simfs.New(simfs.Options{}))
	writeByHand(t, d, `{"c": {"versions": 2}}`)
	s, err := Load(d)
	require.NoError(t, err)
	p.SetHook(func(c simfs.Call) error {
		if c.Path == "store/.fsjournal/"+settingsFile {
			return syscall.EIO
		}
		return nil
	})
	assert.Equal(t, 2, policyOf(t, s, "c").Versions)

	d.NoteSettingsChange()
	_, err = s.Of("c")
	require.ErrorIs(t, err, syscall.EIO, "an unreadable file is not the default")
}

func TestClassesWithoutASettingsFileKeepEverything(t *testing.T) {
	sim := simfs.New(simfs.Options{})
	d, _ := openDir(t, sim)
	require.NoError(t, d.FS.Mkdir(d.FolderPath(disk.Folder{Class: "old"}), d.Perm))
	assert.True(t, policyOf(t, load(t, sim), "old").All)

	require.NoError(t, Adopt(d))
	require.NoError(t, d.FS.Mkdir(d.FolderPath(disk.Folder{Class: "new"}), d.Perm))
	require.NoError(t, Adopt(d))
	assert.Equal(t, map[string]Policy{"old": {Retention: gc.Retention{All: true}}}, load(t, sim).CachedAll())
}

func TestInvalidChangesAreRefused(t *testing.T) {
	s := load(t, simfs.New(simfs.Options{}))
	require.NoError(t, set(t, s, gc.Retention{Permanent: true}))
	for _, r := range []gc.Retention{{Versions: -1}, {For: -1}, {Expire: -1}, {Expire: time.Hour}} {
		require.ErrorIs(t, set(t, s, r), gc.ErrRetention, r)
	}
	require.NoError(t, set(t, s, gc.Retention{Versions: 2}))
	assert.Equal(t, gc.Retention{Versions: 2, Permanent: true}, policyOf(t, s, "c").Retention)

	writeByHand(t, s.dir, `{"c": {"permanent": true, "expire": "1h"}}`)
	require.NoError(t, s.Reload())
	assert.Equal(t, gc.Retention{Permanent: true}, s.Cached("c").Retention)
}

func TestLongerRetentionDoesNotCoverWhatHasGone(t *testing.T) {
	sim := simfs.New(simfs.Options{})
	s := load(t, sim)
	require.NoError(t, Adopt(s.dir))
	require.NoError(t, s.dir.FS.Mkdir(s.dir.FolderPath(disk.Folder{Class: "c"}), s.dir.Perm))
	s.dir.Page().GCHorizon.Store(50)
	require.NoError(t, set(t, s, gc.Retention{All: true}))
	assert.Equal(t, int64(50), policyOf(t, load(t, sim), "c").since)

	require.NoError(t, s.ForgetHistory(t.Context(), "c", clockAt(70)))
	assert.Equal(t, int64(70), policyOf(t, load(t, sim), "c").since)
}

var malformedSettings = []string{
	``, `null`, `[]`, `{`, `{} {}`, `{}}`, `{"c": {"version": 2}}`, `{"c": {"versions": -1}}`,
	`{"c": {"for": "30d"}}`, `{"c": {"for": 30}}`, `{"c": {"expire": "-1s"}}`, `{"c": {"since": "today"}}`,
}

func TestAMalformedFileIsDamage(t *testing.T) {
	d, _ := openDir(t, simfs.New(simfs.Options{}))
	for _, text := range malformedSettings {
		writeByHand(t, d, text)
		_, err := Load(d)
		require.ErrorIs(t, err, disk.ErrDamaged, text)
		require.ErrorContains(t, err, settingsFile)
	}
}

// Whatever the parser accepts is valid, and means the same after it is saved again.
func FuzzSettings(f *testing.F) {
	f.Add([]byte(`{"a": {"versions": 3, "for": "720h0m0s"}, "b": {"all": true, "expire": "1ns", "since": "2027-01-02T03:04:05.6Z"}}`))
	for _, text := range malformedSettings {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := parseSettings(data); err != nil {
			return
		}
		require.True(t, json.Valid(data))
		d, _ := openDir(t, simfs.New(simfs.Options{}))
		writeByHand(t, d, string(data))
		first, err := readSettings(d)
		require.NoError(t, err)
		for _, p := range first {
			require.GreaterOrEqual(t, min(int64(p.Versions), int64(p.For), int64(p.Expire)), int64(0))
		}
		require.NoError(t, writeSettings(d, first))
		second, err := readSettings(d)
		require.NoError(t, err)
		require.Equal(t, first, second)
	})
}
