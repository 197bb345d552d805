package disk

import (
	"errors"
)

// Draft writes data to a new file in the folder f.
func (d *Dir) Draft(f Folder, data []byte) (draft *Draft, err error) {
	err = d.InFolder(f, func() error {
		if len(data) > 0 { // an empty value would not overwrite the spare's byte
			draft = d.takeSpare(f)
			if draft != nil {
				return draft.finish(data)
			}
		}
		draft = d.newDraft(f)
		if draft.openNameless() == nil {
			return draft.finish(data)
		}
		return draft.makeNamed(data) // which may still work, or else fails for the same reason
	})
	if err != nil {
		return nil, err
	}
	return draft, nil
}

// Place makes the file of v from data, unless its name is taken.
func (d *Dir) Place(v Version, data []byte) error {
	place := func() error {
		draft, err := d.Draft(v.Folder(), data)
		if err != nil {
			return err
		}
		defer draft.Discard()
		return draft.Publish(v)
	}
	return d.WithReserve(func() error {
		err := d.InFolder(v.Folder(), place)
		if errors.Is(err, errors.ErrUnsupported) {
			return place() // through a temporary name, since linking is not allowed
		}
		return err
	})
}
