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
	s, err := Load(d, clockAt(0))
	require.NoError(t, err)
	return s
}

func set(t *testing.T, s *Settings, r gc.Retention) error {
	nonePending := func(string) ([]disk.Version, error) { return nil, nil }
	return s.Update(t.Context(), "c", 0, nonePending, func(old *gc.Retention) { *old = r })
}

func policyOf(t *testing.T, s *Settings, class string) Policy {
	t.Helper()
	p, err := s.Of(class)
	require.NoError(t, err)
	return p
}

func writeByHand(t *testing.T, d *disk.Dir, text string) {
	t.Helper()
	require.NoError(t, vfs.MkdirAll(d.FS, d.FolderPath(disk.Folder{Class: "c"}), d.Perm))
	require.NoError(t, vfs.ReplaceFile(d.FS, policyPath(d, "c"), []byte(text), d.Perm))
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
	writeByHand(t, d, `{"versions": 2}`)
	s, err := Load(d, clockAt(0))
	require.NoError(t, err)
	policyOf(t, s, "c")
	p.SetHook(func(c simfs.Call) error {
		if c.Path == "store/c/"+disk.SettingsName {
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
	require.NoError(t, vfs.MkdirAll(d.FS, d.FolderPath(disk.Folder{Class: "old", Prefix: "d/"}), d.Perm))
	d.NameWriter()
	for _, class := range []string{"old", "new"} {
		require.NoError(t, d.Place(disk.Version{Key: disk.Key{Class: class, Name: "k"}, Ext: "txt"}, nil))
	}
	assert.True(t, policyOf(t, load(t, sim), "old").All)
	assert.Zero(t, policyOf(t, load(t, sim), "new").Retention)
}

func TestAMalformedFileOfFormat1IsDamage(t *testing.T) {
	d, _ := openDir(t, simfs.New(simfs.Options{}))
	for _, text := range []string{`null`, `{"c": null}`, `{"a/b": {}}`, `{"c": {"versions": -1}}`, `{} {}`} {
		require.NoError(t, vfs.ReplaceFile(d.FS, d.Meta(format1File), []byte(text), d.Perm))
		_, err := Load(d, clockAt(0))
		require.ErrorIs(t, err, disk.ErrDamaged, text)
		require.ErrorIs(t, Migrate(d), disk.ErrDamaged, text)
	}
}

func TestInvalidChangesAreRefused(t *testing.T) {
	s := load(t, simfs.New(simfs.Options{}))
	require.NoError(t, set(t, s, gc.Retention{Permanent: true}))
	for _, r := range []gc.Retention{{Versions: -1}, {For: -1}, {Expire: -1}, {Expire: time.Hour}} {
		require.ErrorIs(t, set(t, s, r), gc.ErrRetention, r)
	}
	require.NoError(t, set(t, s, gc.Retention{Versions: 2}))
	assert.Equal(t, gc.Retention{Versions: 2, Permanent: true}, policyOf(t, s, "c").Retention)

	writeByHand(t, s.dir, `{"permanent": true, "expire": "1h"}`)
	require.NoError(t, s.Reload())
	assert.Equal(t, gc.Retention{Permanent: true}, policyOf(t, s, "c").Retention)
}

func TestLongerRetentionDoesNotCoverWhatHasGone(t *testing.T) {
	sim := simfs.New(simfs.Options{})
	s := load(t, sim)
	writeByHand(t, s.dir, "{}")
	s.dir.Page().GCHorizon.Store(50)
	require.NoError(t, set(t, s, gc.Retention{All: true}))
	assert.Equal(t, int64(50), policyOf(t, load(t, sim), "c").since)

	require.NoError(t, s.ForgetHistory(t.Context(), "c", clockAt(70)))
	assert.Equal(t, int64(70), policyOf(t, load(t, sim), "c").since)
}

var malformedSettings = []string{
	``, `null`, `[]`, `{`, `{} {}`, `{}}`, `{"version": 2}`, `{"versions": -1}`,
	`{"for": "30d"}`, `{"for": 30}`, `{"expire": "-1s"}`, `{"since": "today"}`,
}

func TestAMalformedFileIsDamage(t *testing.T) {
	d, _ := openDir(t, simfs.New(simfs.Options{}))
	for _, text := range malformedSettings {
		writeByHand(t, d, text)
		s, err := Load(d, clockAt(0))
		require.NoError(t, err)
		_, err = s.Of("c")
		require.ErrorIs(t, err, disk.ErrDamaged, text)
		require.ErrorContains(t, err, disk.SettingsName)
	}
}

// Whatever the parser accepts is valid, and means the same after it is saved again.
func FuzzSettings(f *testing.F) {
	f.Add([]byte(`{"versions": 3, "for": "720h0m0s", "all": true, "expire": "1ns", "since": "2027-01-02T03:04:05.6Z"}`))
	for _, text := range malformedSettings {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := parsePolicy(data)
		if err != nil {
			return
		}
		require.True(t, json.Valid(data))
		require.False(t, negative(first.Retention))
		d, _ := openDir(t, simfs.New(simfs.Options{}))
		require.NoError(t, writePolicy(d, "c", first))
		second, err := new(cache).load(d, "c", false)
		require.NoError(t, err)
		require.Equal(t, first, second)
	})
}
