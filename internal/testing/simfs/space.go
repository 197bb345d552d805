package simfs

import "github.com/fsjournal/fsjournal/internal/vfs"

// Space implements [vfs.FS]. A disk without a capacity reports a tebibyte.
func (p *Process) Space(dir string) (space vfs.Space, err error) {
	err = p.do(Stat, dir, func() error {
		space.Bytes = 1 << 40
		if p.disk.capacity > 0 {
			space.Bytes = p.disk.capacity * BlockSize
		}
		space.FreeBytes = max(0, space.Bytes-p.disk.used*BlockSize)
		_, _, err := p.find(dir)
		return err
	})
	return space, err
}
