package simfs_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// side is one of the two file systems that are compared.
type side struct {
	fsys  vfs.FS
	root  string
	files []vfs.File
}

func (s *side) path(name string) string { return filepath.Join(s.root, name) }

func (s *side) keep(f vfs.File, err error) error {
	if err == nil {
		s.files = append(s.files, f)
	}
	return err
}

func outcome(err error) string {
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, fs.ErrNotExist):
		return "missing"
	case errors.Is(err, fs.ErrExist):
		return "exists"
	}
	return "refused"
}

func (s *side) describe(t *rapid.T, dir string) (lines []string) {
	require.NoError(t, s.fsys.List(s.path(dir), func(name string, kind vfs.Kind) {
		name = filepath.Join(dir, name)
		if kind == vfs.Dir {
			lines = append(append(lines, name+"/"), s.describe(t, name)...)
			return
		}
		data, err := vfs.ReadFile(s.fsys, s.path(name))
		require.NoError(t, err)
		lines = append(lines, fmt.Sprintf("%s %x", name, data))
	}))
	slices.Sort(lines)
	return lines
}

func TestBehavesLikeTheOperatingSystem(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the simulation follows Linux")
	}
	base := t.TempDir()
	crashtest.Property(t, 60, 2000, func(t *rapid.T) {
		dir, err := os.MkdirTemp(base, "")
		require.NoError(t, err)
		proc := simfs.New(simfs.Options{}).Start(nil)
		defer proc.Exit()
		host, sim := &side{fsys: vfs.OS, root: dir}, &side{fsys: proc, root: proc.Path(".")}
		defer func() {
			for _, f := range host.files {
				require.NoError(t, f.Close())
			}
		}()
		both := func(t *rapid.T, op func(*side) error) {
			require.Equal(t, outcome(op(host)), outcome(op(sim)))
		}
		files, dirs := rapid.SampledFrom([]string{"a", "b", "d/a", "d/b", "d/e/a"}), rapid.SampledFrom([]string{"d", "d/e"})
		onPath := func(names *rapid.Generator[string], op func(*side, string) error) func(*rapid.T) {
			return func(t *rapid.T) {
				name := names.Draw(t, "name")
				both(t, func(s *side) error { return op(s, s.path(name)) })
			}
		}
		onPair := func(op func(fsys vfs.FS, from, to string) error) func(*rapid.T) {
			return func(t *rapid.T) {
				from, to := files.Draw(t, "from"), files.Draw(t, "to")
				both(t, func(s *side) error {
					if _, err := s.fsys.Stat(s.path(from)); err != nil {
						return err
					}
					return op(s.fsys, s.path(from), s.path(to))
				})
			}
		}
		onFile := func(op func(f vfs.File, n int) error) func(*rapid.T) {
			return func(t *rapid.T) {
				if len(host.files) == 0 {
					t.Skip()
				}
				i, n := rapid.IntRange(0, len(host.files)-1).Draw(t, "file"), rapid.IntRange(0, 3*simfs.BlockSize).Draw(t, "n")
				both(t, func(s *side) error { return op(s.files[i], n) })
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"create":  onPath(files, func(s *side, p string) error { return s.keep(s.fsys.Create(p, vfs.Private)) }),
			"open":    onPath(files, func(s *side, p string) error { return s.keep(s.fsys.OpenRW(p)) }),
			"remove":  onPath(files, func(s *side, p string) error { return s.fsys.Remove(p) }),
			"mkdir":   onPath(dirs, func(s *side, p string) error { return s.fsys.Mkdir(p, vfs.Private) }),
			"rmdir":   onPath(dirs, func(s *side, p string) error { return s.fsys.RemoveDir(p) }),
			"link":    onPair(vfs.FS.Link),
			"rename":  onPair(vfs.FS.Rename),
			"replace": onPair(vfs.FS.Replace),
			"write": onFile(func(f vfs.File, n int) error {
				_, err := f.WriteAt(slices.Repeat([]byte{byte(n), 1, 2}, n%2000), int64(n))
				return err
			}),
			"truncate": onFile(func(f vfs.File, n int) error { return f.Truncate(int64(n)) }),
			"unlock":   onFile(func(f vfs.File, _ int) error { return f.Unlock() }),
			"lock": onFile(func(f vfs.File, n int) error {
				if ok, err := f.TryLock(n%2 == 0); ok || err != nil {
					return err
				}
				return errors.New("busy")
			}),
			"": func(t *rapid.T) { require.Equal(t, host.describe(t, "."), sim.describe(t, ".")) },
		})
	})
}
