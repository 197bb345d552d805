package disk

import (
	"context"
	"errors"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Provenance says who last gave a version's file its content.
type Provenance uint8

// The provenances.
const (
	Own      Provenance = iota // the store wrote or adopted this very file, and it is unchanged since
	Edited                     // its size or modification time is not the recorded one
	Imported                   // it has no record, or that of another file
)

// withFile calls use with a version's open file and its description.
func (d *Dir) withFile(v Version, use func(vfs.File, vfs.Info) error) error {
	f, err := d.FS.Open(d.Path(v))
	if err != nil {
		return err
	}
	info, err := f.Stat()
	if err == nil {
		err = use(f, info)
	}
	return errors.Join(err, f.Close())
}

// Provenance judges a version's file without reading its content. On a file system
// without extended attributes, a file is Own if it is untouched, and else Imported.
func (d *Dir) Provenance(v Version) (p Provenance, info vfs.Info, err error) {
	err = d.withFile(v, func(f vfs.File, found vfs.Info) error {
		info = found
		value, err := f.Attr()
		a, ok := decodeAttribute(value)
		switch {
		case errors.Is(err, errors.ErrUnsupported) && v.Untouched(info):
			p = Own
		case !ok:
			p = Imported
		case !a.describes(v, info) && (a.adopted || a.Size != info.Size || !v.Untouched(info)):
			p = Edited
		case a.inode != info.ID.Inode:
			p = Imported
		}
		return vfs.Ignore(err, errors.ErrUnsupported)
	})
	return p, info, err
}

// Adopt records the checksum of a person's file, which is Own and verified from then
// on. It changes neither content nor modification time. It does nothing if info no
// longer describes the file, or if the file system has no extended attributes. A
// damaged file stays damaged, and gives a [DamageError].
func (d *Dir) Adopt(v Version, info vfs.Info) error {
	if err := d.Err(); err != nil {
		return err
	}
	err := d.withFile(v, func(f vfs.File, _ vfs.Info) error {
		value, err := f.Attr()
		if err != nil {
			return err
		}
		old, known := decodeAttribute(value)
		if known && old.describes(v, info) && old.inode == info.ID.Inode {
			return nil
		}
		old.cameWithCopy = d.predatesArrival(v, info)
		record := func() (vfs.Info, error) {
			sum, err := ReadChecksum(context.Background(), f, info.Size)
			now, statErr := f.Stat()
			if err != nil || statErr != nil || now.ID != info.ID || !now.SameContent(info) {
				return now, errors.Join(err, statErr)
			}
			if known && sum != old.Checksum {
				if old.describes(v, info) {
					return now, d.checksumError(v)
				}
				// Or a power cut could keep the new checksum and the old content.
				if err := f.Sync(); err != nil {
					return now, err
				}
			}
			if err := f.SetAttr(old.successor(now, sum).encode()); err != nil {
				return now, err
			}
			return f.Stat()
		}
		now, err := record()
		tick := clockTick(info)
		if err != nil || time.Since(time.Unix(0, info.ModTime)).Abs() > 2*tick {
			return err
		}
		// A second edit within one tick of the file system's clock gets the same
		// modification time, and would pass for damage. Read again once the tick is over.
		if now.ChangeTime == now.ModTime {
			vfs.Pause(tick)
		}
		_, err = record()
		return err
	})
	return vfs.Ignore(err, errors.ErrUnsupported)
}

// clockTick is the longest time for which the file's clock may stand still.
func clockTick(info vfs.Info) time.Duration {
	if info.ModTime%int64(time.Second) == 0 {
		return time.Second
	}
	return 10 * time.Millisecond
}

// successor returns the attribute for a file that has, or is a copy of one that has, the attribute a.
func (a attribute) successor(info vfs.Info, sum Checksum) attribute {
	a.Checksum, a.inode = sum, info.ID.Inode
	a.adopted, a.modTime = true, info.ModTime
	return a
}

// HasOriginalContent reads a version's file, and reports whether its checksum proves
// that it holds what the store wrote.
func (d *Dir) HasOriginalContent(v Version) (original bool, err error) {
	err = d.withFile(v, func(f vfs.File, info vfs.Info) error {
		a, ok, err := readAttribute(f)
		if !ok || !a.hasOriginal || a.original.Size != info.Size {
			return err
		}
		sum, err := ReadChecksum(context.Background(), f, info.Size)
		original = err == nil && sum == a.original
		return err
	})
	return original, err
}

// EditedInPlace reports whether the checksum proves that a person has changed what
// the store wrote, also after [Dir.Adopt]. Damage is no edit.
func (d *Dir) EditedInPlace(v Version) (edited bool, err error) {
	err = d.withFile(v, func(f vfs.File, info vfs.Info) error {
		a, ok, err := readAttribute(f)
		switch {
		case !ok || !a.hasOriginal:
		case a.describes(v, info):
			edited = a.Checksum != a.original
		case a.original.Size != info.Size:
			edited = true
		default:
			var sum Checksum
			sum, err = ReadChecksum(context.Background(), f, info.Size)
			edited = err == nil && sum != a.original
		}
		return err
	})
	return edited, err
}

// ErrChecksum is the cause in the [DamageError] of a file whose bytes have changed by themselves.
var ErrChecksum = errors.New("its content does not match its checksum")

func (d *Dir) checksumError(v Version) error { return &DamageError{d.Path(v), ErrChecksum} }
