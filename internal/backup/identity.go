package backup

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// idFile lies in the [disk.MetaFolder] of a backup or a restored store, and names the store that
// it came from. A copy has a log of its own, so nothing else would show that.
const idFile = "backup-id"

// idOf returns what a store has in common with its backups and with all that is restored from
// them. It is empty for class folders that have no log.
func idOf(d *disk.Dir) (string, error) {
	text, err := vfs.ReadFile(d.FS, d.Meta(idFile))
	if !errors.Is(err, fs.ErrNotExist) {
		return strings.TrimSpace(string(text)), err
	}
	return logID(d)
}

// KeepID records a store's ID before a repair replaces its log, so that its continuous backup goes
// on. The caller holds the gate, and flushes the folder.
func KeepID(d *disk.Dir) error {
	id, err := idOf(d)
	if err != nil || id == "" {
		return vfs.Ignore(err, disk.ErrDamaged)
	}
	return vfs.ReplaceFile(d.FS, d.Meta(idFile), []byte(id+"\n"), d.Perm)
}

// logID tells a store from those that are restored into its place.
func logID(d *disk.Dir) (string, error) {
	history, err := wal.HistoryIn(d)
	if err != nil {
		return "", vfs.Ignore(err, fs.ErrNotExist)
	}
	return fmt.Sprintf("%016x", history), nil
}
