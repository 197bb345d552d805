package reliability

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// loopDisk is a real file system in an image file.
type loopDisk struct {
	t                   *testing.T
	kind                string
	backing, image, dir string
	mounts              []string // the image's first
	refused             int      // files that the device did not write
}

func requireMounts(t *testing.T) {
	if os.Getenv("FSJOURNAL_MOUNT") == "" {
		t.Skip("needs root, and FSJOURNAL_MOUNT=1; see docs/reliability.md")
	}
}

// onRealDisks runs a test on a fresh ext4 with a journal, XFS, btrfs, and overlayfs on ext4.
// Each image lies on a tmpfs of its own, which can be filled to make it refuse writes.
func onRealDisks(t *testing.T, test func(*testing.T, *loopDisk)) {
	requireMounts(t)
	ext4 := []string{"mkfs.ext4", "-q", "-j", "-b", "4096", "-m", "0", "-E", "lazy_itable_init=0,lazy_journal_init=0"}
	for _, kind := range []struct {
		name string
		size int64
		mkfs []string
	}{
		{"ext4", 32 << 20, ext4},
		{"xfs", 300 << 20, []string{"mkfs.xfs", "-q"}}, // the least that it takes
		{"btrfs", 128 << 20, []string{"mkfs.btrfs", "-q"}},
		{"overlayfs", 32 << 20, ext4},
	} {
		t.Run(kind.name, func(t *testing.T) {
			d := &loopDisk{t: t, kind: kind.name, backing: t.TempDir(), dir: t.TempDir()}
			d.image = filepath.Join(d.backing, "image")
			command(t, "mount", "-t", "tmpfs", "-o", fmt.Sprint("size=", 2*kind.size+1<<20), "tmpfs", d.backing)
			defer command(t, "umount", "--lazy", d.backing)
			require.NoError(t, os.WriteFile(d.image, nil, 0o600))
			require.NoError(t, os.Truncate(d.image, kind.size))
			command(t, kind.mkfs[0], append(kind.mkfs[1:], d.image)...)
			d.mount()
			defer d.unmount()
			test(t, d)
		})
	}
}

func (d *loopDisk) mount() {
	d.mounts = []string{d.dir}
	if d.kind == "overlayfs" {
		d.mounts[0] = d.t.TempDir()
	}
	command(d.t, "mount", "-o", "loop,nodiscard", d.image, d.mounts[0])
	if d.kind == "overlayfs" {
		mountOverlay(d.t, d.t.TempDir(), d.mounts[0], d.dir)
		d.mounts = append(d.mounts, d.dir)
	}
}

// mountOverlay keeps the upper layer in the folder scratch.
func mountOverlay(t *testing.T, lower, scratch, dir string) {
	upper, work := filepath.Join(scratch, "upper"), filepath.Join(scratch, "work")
	require.NoError(t, errors.Join(os.MkdirAll(upper, 0o700), os.MkdirAll(work, 0o700)))
	command(t, "mount", "-t", "overlay", "-o", fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", lower, upper, work), "overlay", dir)
}

// unmount is lazy after a failure, which may have left a store open.
func (d *loopDisk) unmount() {
	mounts := d.mounts
	d.mounts = nil
	for _, dir := range slices.Backward(mounts) {
		if d.t.Failed() {
			command(d.t, "umount", "--lazy", dir)
		} else {
			command(d.t, "umount", dir)
		}
	}
}

// fillUp takes all the space in a folder's file system. Smaller and smaller files
// take the last blocks, and the last inodes.
func fillUp(t *testing.T, dir string) {
	for size := 16 << 20; size > 0; {
		if err := os.WriteFile(filepath.Join(dir, "ballast"+rand.Text()), make([]byte, size), 0o600); err != nil {
			require.True(t, vfs.IsFull(err), err)
			size /= 4
		}
	}
}

// refuseWrites has the device refuse new blocks while another program flushes.
func (d *loopDisk) refuseWrites() {
	ballast := filepath.Join(d.backing, "ballast")
	require.NoError(d.t, os.Mkdir(ballast, 0o700))
	fillUp(d.t, ballast)
	// Data goes first, and alone. A refused write to the journal would stop the whole file system.
	require.NoError(d.t, filepath.WalkDir(d.mounts[0], func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".txt") {
			return err
		}
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		if unix.SyncFileRange(int(f.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT) != nil {
			d.refused++
		}
		return f.Close()
	}))
	require.NoError(d.t, os.RemoveAll(ballast))
	_ = exec.CommandContext(background, "sync", "-f", d.mounts[0]).Run() // this program hears of the failure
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
		command(d.t, "cp", "--sparse=always", d.image, d.image+".cut")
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
		survivesAFullDisk(t, db, open, func() { fillUp(t, d.dir) })
	})
}

// On XFS and btrfs the copy shares the store's blocks, so removing files frees nothing
// and overwriting them takes new space.
func TestRealFullDiskAfterACopy(t *testing.T) {
	onRealDisks(t, func(t *testing.T, d *loopDisk) {
		for _, running := range []bool{false, true} {
			folder := filepath.Join(d.dir, fmt.Sprint(running))
			a := onHost(t, filepath.Join(folder, "store"), persist.Options{})
			a.putMany(3)
			if !running {
				a.ok(a.Close())
			}
			command(t, "cp", "-a", "--reflink=auto", a.dir, filepath.Join(folder, "copy"))
			fillUp(t, folder)
			command(t, "sync", "-f", folder)
			if !running {
				a = onHost(t, a.dir, persist.Options{})
			}
			a.del("1")
			require.Equal(t, []string{"0", "2"}, a.keys())
			a.ok(errors.Join(a.Close(), os.RemoveAll(folder)))
		}
	})
}

func TestRealFullDiskWithAQueue(t *testing.T) {
	onRealDisks(t, func(t *testing.T, d *loopDisk) {
		db := openAt(t, filepath.Join(d.dir, "store"), persist.Options{})
		drainsAQueueOnAFullDisk(t, db, func() { fillUp(t, d.dir) })
		require.NoError(t, db.Close())
	})
}

func TestRealDeviceThatRefusesWrites(t *testing.T) {
	for _, count := range []int{3, 50} { // flushed one by one, and all at once
		onRealDisks(t, func(t *testing.T, d *loopDisk) {
			a := onHost(t, filepath.Join(d.dir, "store"), persist.Options{})
			command(t, "sync", "-f", d.dir)
			command(t, "fstrim", d.mounts[0])
			holdsAll := a.putMany(count)
			// btrfs may have written the files already, and then the device has nothing to refuse.
			written := 0
			for ; d.refused == 0 && written < 10*count; d.refuseWrites() {
				for range count { // large enough to need blocks of their own on btrfs
					a.put(fmt.Sprint("d/", written), strings.Repeat("x", 8<<10))
					written++
				}
			}
			require.Positive(t, d.refused, "the device took every write")
			if err := a.Close(); err != nil {
				t.Log("the file system has stopped, so the log must bring the files back:", err)
			}
			d.unmount()
			d.mount()
			a = onHost(t, a.dir, persist.Options{})
			holdsAll(a)
			for i := range written {
				a.expect(fmt.Sprint("d/", i), strings.Repeat("x", 8<<10))
			}
			a.ok(a.Close())
		})
	}
}

func TestRealReaderOfAnOverlaysLowerLayer(t *testing.T) {
	requireMounts(t)
	lower, merged := onHost(t, t.TempDir(), persist.Options{}), t.TempDir()
	lower.put("k", "old")
	lower.ok(lower.Close())
	mountOverlay(t, lower.dir, t.TempDir(), merged)
	defer command(t, "umount", "--lazy", merged)

	reader := onHost(t, merged, persist.Options{ReadOnly: true})
	reader.expect("k", "old")
	writer := onHost(t, merged, persist.Options{})
	for _, value := range []string{"new", "newer"} {
		writer.put("k", value)
		reader.expect("k", value)
	}
	writer.ok(errors.Join(writer.Close(), reader.Close()))
}

func TestRealMountPointWithoutItsDiskIsNotAnEmptyClass(t *testing.T) {
	onRealDisks(t, func(t *testing.T, d *loopDisk) {
		dir := t.TempDir()
		require.NoError(t, os.Symlink(d.dir, filepath.Join(dir, "a")))
		a := onHost(t, dir, persist.Options{})
		a.put("d/k", "value")
		a.ok(a.Close())
		d.unmount()

		a = onHost(t, dir, persist.Options{})
		_, getErr := a.Get(background, "a", "d/k")
		_, backupErr := a.Backup(background, t.TempDir(), nil)
		for _, err := range []error{getErr, backupErr, a.storing("k", "hidden")(), a.Purge(background, "a", "d/k")} {
			require.ErrorContains(t, err, "no disk is mounted there")
		}
		d.mount()
		a.expect("d/k", "value")
		a.ok(a.Close())
	})
}
