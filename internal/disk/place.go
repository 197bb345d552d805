package disk

import (
	"errors"
	"io/fs"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Draft writes data to a new file in the folder f.
func (d *Dir) Draft(f Folder, data []byte) (draft *Draft, err error) {
	err = d.InFolder(f, func() error {
		draft = d.newDraft()
		if draft.openNameless(f) == nil {
			return draft.fill(data)
		}
		return draft.makeNamed(f, data) // which may still work, or else fails for the same reason
	})
	if err != nil {
		return nil, err
	}
	return draft, nil
}

// Place makes the file of v from data, unless its name is taken.
func (d *Dir) Place(v Version, data []byte) error {
	return d.WithReserve(func() error { return d.PlaceIfRoom(v, data) })
}

// PlaceWithShare is Place for a file that can wait, and so may spend only a share of the reserve.
func (d *Dir) PlaceWithShare(share ReserveShare, v Version, data []byte) error {
	return d.withShare(share, func() error { return d.PlaceIfRoom(v, data) })
}

// PlaceIfRoom is Place that leaves the reserve alone.
func (d *Dir) PlaceIfRoom(v Version, data []byte) error {
	place := func() error {
		draft, err := d.Draft(v.Folder(), data)
		if err != nil {
			return err
		}
		defer draft.Discard()
		return draft.Publish(v)
	}
	err := d.InFolder(v.Folder(), place)
	if errors.Is(err, errors.ErrUnsupported) {
		return place() // through a temporary name, since linking is not allowed
	}
	return err
}

// HasRoom reports whether a file with some data could be made in a folder, while none of the reserve has been spent.
// It finds out by making a draft, unless it has made one as large there within the last second.
func (d *Dir) HasRoom(f Folder, data []byte) (bool, error) {
	const blockSize = 4096
	blocks := (len(data) + blockSize - 1) / blockSize
	d.foldersMu.Lock()
	tried, known := d.verified().room[f]
	d.foldersMu.Unlock()
	if known && tried >= blocks {
		return true, nil
	}
	if _, err := d.FS.Lstat(d.reservePath(0)); err != nil {
		return false, vfs.Ignore(err, fs.ErrNotExist)
	}
	draft, err := d.Draft(f, data)
	if err != nil {
		return false, err
	}
	draft.Discard()
	d.foldersMu.Lock()
	defer d.foldersMu.Unlock()
	d.verified().room[f] = blocks
	return true, nil
}
