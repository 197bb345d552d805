package disk

import "time"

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
	return d.FS.SetModTime(d.Path(v), time.Unix(0, v.Time))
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
