package disk

import (
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Redate renames a version's file for another time. A file of the store's own gets that
// modification time too.
func (d *Dir) Redate(old, v Version) error {
	info, err := d.FS.Lstat(d.Path(old))
	if err != nil {
		return err
	}
	if err := d.WithReserve(func() error { return d.FS.Rename(d.Path(old), d.Path(v)) }); err != nil || !old.Untouched(info) {
		return err
	}
	if err := d.FS.SetModTime(d.Path(v), time.Unix(0, v.Time)); err != nil {
		return err
	}
	// The checksum of an adopted file holds only for the modification time that is recorded with it.
	return d.withFile(v, func(f vfs.File, redated vfs.Info) error {
		a, ok, err := readAttribute(f)
		if !ok || !a.adopted || !a.describes(old, info) {
			return err
		}
		a.modTime = redated.ModTime
		return f.SetAttr(a.encode())
	})
}

// AfterSetBack returns what becomes of a horizon, before which history may be missing,
// when the store's time is set back to t. The times between are then used twice. For up
// to a day, reads of them fail rather than guess; a longer span is given to the new clock.
func AfterSetBack(horizon, t int64) int64 {
	if horizon-int64(24*time.Hour) > t && horizon > t {
		return t
	}
	return horizon
}
