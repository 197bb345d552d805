package reliability

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/crashtest"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// loopDisk is a real file system in an image file.
type loopDisk struct {
	t          *testing.T
	image, dir string
	mounted    bool
}

// onRealDisks runs a test on a fresh ext4 with a journal, and a fresh XFS.
func onRealDisks(t *testing.T, test func(*testing.T, *loopDisk)) {
	if os.Getenv("FSJOURNAL_MOUNT") == "" {
		t.Skip("needs root, and FSJOURNAL_MOUNT=1; see docs/reliability.md")
	}
	for _, kind := range []struct {
		name string
		size int64
		args []string
	}{
		{"ext4", 32 << 20, []string{"-j", "-b", "4096", "-m", "0", "-E", "lazy_itable_init=0,lazy_journal_init=0"}},
		{"xfs", 300 << 20, nil}, // the least that it takes
	} {
		t.Run(kind.name, func(t *testing.T) {
			d := &loopDisk{t: t, image: filepath.Join(t.TempDir(), "image"), dir: t.TempDir()}
			require.NoError(t, os.WriteFile(d.image, nil, 0o600))
			require.NoError(t, os.Truncate(d.image, kind.size))
			d.command("mkfs."+kind.name, append(kind.args, "-q", d.image)...)
			d.mount()
			defer d.unmount()
			test(t, d)
		})
	}
}

func (d *loopDisk) command(name string, args ...string) {
	output, err := exec.CommandContext(background, name, args...).CombinedOutput()
	require.NoError(d.t, err, "%s: %s", name, output)
}

func (d *loopDisk) mount() {
	d.command("mount", "-o", "loop", d.image, d.dir)
	d.mounted = true
}

func (d *loopDisk) unmount() {
	if d.mounted {
		d.mounted = false
		d.command("umount", d.dir)
	}
}

// cut goes on from a copy of the mounted image, which lacks whatever the file
// system had not yet sent to its device.
func (d *loopDisk) cut() {
	changed := func() int64 {
		info, err := vfs.OS.Stat(d.image)
		require.NoError(d.t, err)
		return info.ChangeTime
	}
	// A copy that the image changed under is no state that a disk was ever in.
	for before := int64(0); before != changed(); {
		before = changed()
		d.command("cp", "--sparse=always", d.image, d.image+".cut")
	}
	d.unmount()
	require.NoError(d.t, os.Rename(d.image+".cut", d.image))
	d.mount()
}

func TestRealPowerCuts(t *testing.T) {
	onRealDisks(t, func(t *testing.T, d *loopDisk) {
		c, dir, cuts, bitten := newCampaign(t), filepath.Join(d.dir, "store"), crashtest.Scale(4, 30), 0
		require.NoError(t, openAt(t, dir, persist.Options{}).Close())
		for range cuts {
			chaos := c.chaos(dir, 2)
			chaos.KillLast = true
			require.NoError(t, chaos.Run())
			before, err := readTree(dir)
			require.NoError(t, err)
			d.cut()
			after, err := readTree(dir)
			require.NoError(t, err)
			if fmt.Sprint(before) != fmt.Sprint(after) {
				bitten++
			}
			c.endRound(dir)
		}
		require.Positive(t, bitten, "no cut lost anything that was unflushed")
		t.Logf("%d power cuts, of which %d lost unflushed data; %d operations", cuts, bitten, c.operations)
	})
}

func TestRealFullDisk(t *testing.T) {
	onRealDisks(t, func(t *testing.T, d *loopDisk) {
		dir := filepath.Join(d.dir, "store")
		open := func() *persist.DB { return openAt(t, dir, persist.Options{}) }
		db := open()
		survivesAFullDisk(t, db, open, func() {
			// Smaller and smaller files take the last blocks, and the last inodes.
			for n, size := 0, 16<<20; size > 0; n++ {
				if err := os.WriteFile(filepath.Join(d.dir, fmt.Sprint("ballast", n)), make([]byte, size), 0o600); err != nil {
					require.True(t, vfs.IsFull(err), err)
					size /= 4
				}
			}
		})
	})
}
