package disk

import (
	"context"
	"errors"
	"io/fs"
	"regexp"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// JournalEntriesKey matches the keys of a journal's packs and recent files. Each
// version of such a key starts with the content of the one before.
var JournalEntriesKey = regexp.MustCompile(`^(packs/\d{12,}-\d{12,}(-e\d+)?|recent/\d{12,})$`)

// Diverged reports whether two successive versions in a permanent class come from
// two copies of a journal that were written separately and then merged. The older one
// then holds entries that the newer one lacks. A file that is edited, damaged or gone
// has not diverged, and neither have two that this store wrote itself.
func (d *Dir) Diverged(older, newer Version) (diverged bool, err error) {
	if !older.Live() || !newer.Live() || !JournalEntriesKey.MatchString(older.Name) {
		return false, nil
	}
	err = d.withFile(older, func(first vfs.File, firstInfo vfs.Info) error {
		return d.withFile(newer, func(second vfs.File, secondInfo vfs.Info) error {
			if !older.Untouched(firstInfo) || !newer.Untouched(secondInfo) || writtenHere(first, firstInfo) && writtenHere(second, secondInfo) {
				return nil
			}
			whole, err := ReadChecksum(context.Background(), d.Verified(older, first), firstInfo.Size)
			if err != nil {
				return err
			}
			start, err := ReadChecksum(context.Background(), d.Verified(newer, second), firstInfo.Size)
			diverged = err == nil && whole != start
			return err
		})
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrChecksum) {
		return false, nil
	}
	return diverged, err
}

// writtenHere reports whether a file's attribute proves that it is no copy.
func writtenHere(f vfs.File, info vfs.Info) bool {
	a, ok, _ := readAttribute(f)
	return ok && !a.adopted && a.inode == info.ID.Inode
}

// DivergedProblem describes the older of two versions that have diverged, and DivergedAdvice says what to do.
const (
	DivergedProblem = "it holds entries that the next version of the file lacks, as when two copies of a journal are merged"
	DivergedAdvice  = "move it out of the store, and add its entries with 'fsjournal journal import'"
)
