package listing

import (
	"cmp"
	"errors"
	"os"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/diskmap"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// tracked is a folder whose changes are being recorded.
type tracked struct {
	vfs.Tracker
	id disk.Folder
}

// list returns a new listing in file, which it takes over.
func (t tracked) list(file storage) (l *Listing, err error) {
	var sorted diskmap.Map
	defer sorted.Close()
	var sortErr error
	err = t.List(func(name string, kind vfs.Kind) {
		if r := recordOf(disk.Classify(t.id, name, kind)); r != "" && sortErr == nil {
			sortErr = sorted.Put(string(r), "")
		}
	})
	l = new(Listing)
	if err == nil && sortErr == nil {
		c := sorted.Cursor()
		l.table, err = writeTable(file, func(yield func(record) bool) {
			for c.Next() {
				if !yield(record(c.Key)) {
					return
				}
			}
		})
		sortErr = c.Err
	}
	if err = cmp.Or(err, sortErr); err == nil {
		err = t.update(l) // a name that has not changed during a listing is in it
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return l, nil
}

// update brings a listing up to the present. After a failure, no later call can.
func (t tracked) update(l *Listing) error {
	var changes []change
	err := t.Changes(func(name string, kind vfs.Kind, exists bool) {
		for _, as := range [...]vfs.Kind{vfs.Regular, vfs.Dir} {
			if r := recordOf(disk.Classify(t.id, name, as)); r != "" {
				changes = append(changes, change{r, !exists || kind != as})
			}
		}
	})
	if len(changes) > 0 {
		l.apply(changes)
	}
	if l.Damaged() {
		return errDamaged
	}
	return err
}

// listPrivately lists a folder into a file without a name, in the system's temporary folder.
func listPrivately(d *disk.Dir, id disk.Folder) (*Listing, error) {
	tracker, err := d.FS.Track(d.FolderPath(id))
	if err != nil {
		return nil, err
	}
	defer tracker.Close()
	file, err := os.CreateTemp("", "fsjournal-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return tracked{tracker, id}.list(file)
}
