package disk

import (
	"bytes"
	"errors"
	"io/fs"
	"path/filepath"
	"strconv"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// SaveAside durably keeps some content of a version in the [AsideFolder], unless it is
// there already, and returns its path.
func (d *Dir) SaveAside(v Version, data []byte) (string, error) {
	for n := 1; ; n++ {
		path := filepath.Join(d.Meta(AsideFolder), strconv.Itoa(n), d.Path(v)[len(d.Root):])
		kept, err := vfs.ReadFile(d.FS, path)
		if err == nil && !bytes.Equal(kept, data) {
			continue
		}
		if errors.Is(err, fs.ErrNotExist) {
			err = d.WithReserve(func() error {
				if err := vfs.MkdirAll(d.FS, filepath.Dir(path), d.Perm); err != nil {
					return err
				}
				return d.writeNew(path, data)
			})
		}
		if err != nil {
			return "", err
		}
		return path, d.FlushPath(filepath.Dir(path))
	}
}
