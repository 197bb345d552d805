package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// The file systems that some targets are limited to.
const (
	JournaledExt4 = "journaled ext4"
	XFS           = "XFS"
)

// FileSystem names the kind of file system that holds a directory.
func FileSystem(dir string) (string, error) {
	var volume unix.Statfs_t
	var file unix.Stat_t
	if err := errors.Join(unix.Statfs(dir, &volume), unix.Stat(dir, &file)); err != nil {
		return "", fmt.Errorf("examine %s: %w", dir, err)
	}
	switch volume.Type {
	case unix.XFS_SUPER_MAGIC:
		return XFS, nil
	case unix.EXT4_SUPER_MAGIC:
		return ext4Kind(file.Dev), nil
	case unix.TMPFS_MAGIC:
		return "tmpfs, where a flush does nothing", nil
	}
	return fmt.Sprintf("a file system of type %#x", volume.Type), nil
}

func ext4Kind(device uint64) string {
	link, linkErr := os.Readlink(fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(device), unix.Minor(device)))
	task, taskErr := os.ReadFile(filepath.Join("/sys/fs/ext4", filepath.Base(link), "journal_task"))
	switch {
	case linkErr != nil || taskErr != nil:
		return "ext4 with or without a journal"
	case strings.Contains(string(task), "none"):
		return "ext4 without a journal"
	}
	return JournaledExt4
}

// makeApart makes a folder in a part of the disk of its own, where ext4 is asked
// to. Without a journal it passes over every inode freed nearby in the last
// minute to find one for a new file, so a trial would pay for earlier ones' cleanup.
func makeApart(dir string) error {
	const topOfHierarchy = 0x20000 // chattr +T
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	parent, err := os.Open(filepath.Dir(dir))
	if err != nil {
		return err
	}
	if flags, err := unix.IoctlGetUint32(int(parent.Fd()), unix.FS_IOC_GETFLAGS); err == nil {
		_ = unix.IoctlSetPointerInt(int(parent.Fd()), unix.FS_IOC_SETFLAGS, int(flags|topOfHierarchy)) // others refuse, and need not
	}
	return errors.Join(os.MkdirAll(dir, 0o700), parent.Close())
}

// SyncFileSystem flushes the whole file system that holds a directory.
func SyncFileSystem(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(f.Fd())), f.Sync(), f.Close())
}

// Weigh notes the bytes and files under a directory.
func (t *Trial) Weigh(dir string) error {
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		var file unix.Stat_t
		err = unix.Lstat(path, &file)
		t.Sample.Bytes += file.Blocks * 512
		t.Sample.Files++
		return err
	})
}

// removeTree is [os.RemoveAll] with many files going at once, for disks where
// each removal waits for a discard.
func removeTree(dir string) error {
	var files []string
	err := filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			files = append(files, path)
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return errors.Join(err, Parallel(len(files), 32, func(i int) error { return os.Remove(files[i]) }), os.RemoveAll(dir))
}
