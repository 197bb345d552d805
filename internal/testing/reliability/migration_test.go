package reliability

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/lockfile"
	"github.com/fsjournal/fsjournal/persist"
)

// withFormat1 puts one of the frozen stores of format 1 on a new disk, durably.
func withFormat1(t *testing.T, opts simfs.Options, name string) *app {
	a, frozen := attach(t, simfs.New(opts)), os.DirFS(filepath.Join("..", "..", "..", "testdata", "format1", name))
	a.ok(fs.WalkDir(frozen, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return errors.Join(err, vfs.MkdirAll(a.proc, filepath.Join(a.dir, path), vfs.Private))
		}
		data, err := fs.ReadFile(frozen, path)
		path = filepath.Join(a.dir, path)
		return errors.Join(err, vfs.ReplaceFile(a.proc, path, data, vfs.Private), a.proc.SyncDir(filepath.Dir(path)))
	}))
	return a
}

// contents is all that a migration must keep.
type contents struct {
	values    map[string]string
	retention map[string]persist.Retention
}

func (a *app) contents() contents {
	c := contents{map[string]string{}, map[string]persist.Retention{}}
	for v, err := range a.Search(background, persist.Query{}) {
		a.ok(err)
		o, err := a.Get(background, v.Class, v.Key)
		a.ok(err)
		c.values[v.Class+"/"+v.Key+"."+v.String()] = o.String()
		c.retention[v.Class], err = a.Retention(v.Class)
		a.ok(err)
	}
	return c
}

func TestMigration(t *testing.T) {
	for disk, opts := range map[string]simfs.Options{"ext4": ext4, "exFAT": exFAT} {
		for _, name := range []string{"clean", "cut"} {
			timeless(t, name+" on "+disk, func(t *testing.T) {
				a := withFormat1(t, opts, name)
				a.proc.SetHook(forbid(t, simfs.Op.Changes))
				want := onHost(t, a.dir, persist.Options{ReadOnly: true}).contents()
				require.Equal(t, persist.Retention{Versions: 3, For: time.Hour}, want.retention["c"])

				var states []*simfs.Disk
				writer := attach(t, a.disk)
				writer.proc.SetHook(func(c simfs.Call) error {
					if c.Op.Changes() || c.Op.Flushes() {
						states = append(states, a.disk.Cut(uint64(len(states)%6)), a.disk.Cut(uint64(len(states))+6))
					}
					return nil
				})
				writer.DB = openAt(t, writer.dir, persist.Options{NoGC: true})
				writer.proc.SetHook(nil)
				for _, state := range states {
					for _, readOnly := range []bool{true, false} {
						after := launch(t, state, persist.Options{ReadOnly: readOnly, NoGC: true})
						require.Equal(t, want, after.contents())
						after.ok(after.Close())
					}
				}

				// The old settings never return over new ones, and the first release stays out.
				writer.ok(writer.SetRetention(background, "c", persist.Retention{All: true}))
				after := launch(t, a.disk.Cut(0), persist.Options{ReadOnly: true})
				require.True(t, after.contents().retention["c"].All)
				format, err := vfs.ReadFile(after.proc, filepath.Join(after.dir, metaFolder, "format"))
				after.ok(err)
				require.Equal(t, "fsjournal 2\n", string(format))
			})
		}
	}
}

func TestNoMigrationRunsUnderAWriterOfTheFirstRelease(t *testing.T) {
	old := withFormat1(t, ext4, "cut")
	lock, err := lockfile.Try(filepath.Join(old.dir, metaFolder, "writers", "RD5XFUJVCJTLOOL4"), lockfile.Exclusive)
	old.ok(err)
	before, err := readTree(old.dir)
	old.ok(err)
	_, err = persist.Open(attach(t, old.disk).dir, nil)
	require.ErrorIs(t, err, persist.ErrFormat)
	require.ErrorContains(t, err, "earlier release")
	after, err := readTree(old.dir)
	old.ok(err)
	require.Equal(t, before, after)

	old.ok(lock.Release())
	require.NotEmpty(t, old.another().contents().values)
}
