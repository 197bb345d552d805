package disk

import (
	"errors"
	"io/fs"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// OpenVolume makes later flushes of many files hear of any write that fails from now
// on, where the system can tell. Call it before writing, and [Dir.Close] afterwards.
func (d *Dir) OpenVolume() error {
	info, err := d.FS.Stat(d.Root)
	if err != nil {
		return err
	}
	v, err := d.FS.OpenVolume(d.Root)
	if err == nil {
		d.volume = &volume{v, info.ID.Device}
	}
	return vfs.Ignore(err, errors.ErrUnsupported)
}

// HasVolume reports whether [Dir.OpenVolume] has found a file system that can tell.
func (d *Dir) HasVolume() bool { return d.volume != nil }

// FlushVolume makes all of that file system durable.
func (d *Dir) FlushVolume() error { return d.volume.Sync() }

func (d *Dir) closeVolume() error {
	v := d.volume
	if v == nil {
		return nil
	}
	d.volume = nil
	return v.Close()
}

// flushVolumes flushes each file system that holds one of a set's folders.
func (d *Dir) flushVolumes(s *FlushSet, folders []Folder) error {
	flushed, proven := map[uint64]bool{}, map[Folder]bool{}
	for _, f := range folders {
		info, err := d.FS.Stat(d.FolderPath(f))
		device := info.ID.Device
		proven[f] = err == nil && d.volume != nil && device == d.volume.device
		switch {
		case err != nil || flushed[device]:
		case proven[f]:
			err = d.FlushVolume()
		default:
			err = d.flushOtherVolume(d.FolderPath(f))
		}
		if err == nil {
			flushed[device] = true
		} else if errors.Is(err, fs.ErrNotExist) {
			proven[f] = true // none of its files is left
		} else {
			return err
		}
	}
	s.proven = proven
	return nil
}

func (d *Dir) flushOtherVolume(path string) error {
	v, err := d.FS.OpenVolume(path)
	if err != nil {
		return err
	}
	return errors.Join(v.Sync(), v.Close())
}
