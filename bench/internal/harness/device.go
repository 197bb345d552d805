package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// WatchDevice starts to count the bytes that any program sends to the device of the trial's directory.
func (t *Trial) WatchDevice() (err error) {
	t.deviceBytes, err = bytesWritten(t.Dir)
	return err
}

// CountDevice notes the bytes since [Trial.WatchDevice].
func (t *Trial) CountDevice() error {
	now, err := bytesWritten(t.Dir)
	t.Sample.Written = now - t.deviceBytes
	return err
}

// bytesWritten flushes a directory's file system, and returns its device's count of written bytes.
// That is zero for a file system that has no one block device.
func bytesWritten(dir string) (int64, error) {
	const sectorsWritten, sectorSize = 6, 512
	var file unix.Stat_t
	if err := errors.Join(SyncFileSystem(dir), unix.Stat(dir, &file)); err != nil {
		return 0, err
	}
	text, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(file.Dev), unix.Minor(file.Dev)))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	sectors, err := strconv.ParseInt(strings.Fields(string(text))[sectorsWritten], 10, 64)
	return sectors * sectorSize, err
}
