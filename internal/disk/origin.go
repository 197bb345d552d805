package disk

import "github.com/fsjournal/fsjournal/internal/vfs"

// Origin returns a number that is the same for a file that the store wrote and for those
// copies of it that kept its checksum, and differs for the store's other files. It is 0
// for a file without such a checksum.
func (d *Dir) Origin(v Version) (origin uint64, info vfs.Info, err error) {
	err = d.withFile(v, func(f vfs.File, found vfs.Info) error {
		info = found
		a, ok, err := readAttribute(f)
		if ok && a.hasOriginal {
			origin = a.inode
		}
		return err
	})
	return origin, info, err
}
