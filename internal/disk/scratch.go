package disk

import (
	"errors"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Scratch makes a temporary file in the folder f. If its writer dies before it calls
// remove, GC removes the file.
func (d *Dir) Scratch(f Folder) (file vfs.File, remove func() error, err error) {
	temp := d.TempName()
	err = d.InFolder(f, func() (err error) {
		file, err = d.FS.Create(d.In(f, temp), d.Perm)
		return err
	})
	return file, func() error { return errors.Join(file.Close(), d.DropSpooled(f, temp)) }, err
}
