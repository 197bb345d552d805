package backup

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// An archive has one of these names until it is whole and durable.
const (
	partialArchive = "next.partial"
	partialMerge   = "merged.partial"
)

// archiveFile is an archive that is being written into the folder of a continuous backup.
type archiveFile struct {
	*archiveWriter
	folder  archiveFolder
	partial string
	file    vfs.File
}

func (f archiveFolder) create(partial string, h header) (*archiveFile, error) {
	a := &archiveFile{folder: f, partial: f.path(partial)}
	perm, err := vfs.PermOf(f.fs, f.root)
	if err != nil {
		return nil, err
	}
	if err := vfs.Ignore(f.fs.Remove(a.partial), fs.ErrNotExist); err != nil {
		return nil, err
	}
	if a.file, err = f.fs.Create(a.partial, perm); err != nil {
		return nil, err
	}
	if a.archiveWriter, err = newArchiveWriter(io.NewOffsetWriter(a.file, 0), h); err != nil {
		return nil, errors.Join(err, a.discard())
	}
	return a, nil
}

// discard gives the archive's space back.
func (a *archiveFile) discard() error {
	a.list.Close()
	return errors.Join(a.file.Close(), a.folder.fs.Remove(a.partial))
}

// publish finishes the archive, and durably gives it a name. If it fails, the archive may have that name.
func (a *archiveFile) publish(name string, past wal.Past, removed *List) error {
	fsys := a.folder.fs
	err := a.finish(past, removed)
	if err == nil {
		err = a.file.Sync() // or a power cut could keep the name and lose the content
	}
	if err != nil {
		return errors.Join(err, a.discard())
	}
	err = a.file.Close()
	if err == nil {
		err = fsys.Rename(a.partial, a.folder.path(name))
	}
	if err != nil {
		return errors.Join(err, fsys.Remove(a.partial))
	}
	return fsys.SyncDir(a.folder.root)
}

// merge writes a base for a chain's last state, and returns its size. It reads only archives, so
// it holds up neither the store's GC nor the next increments.
func (f archiveFolder) merge(ctx context.Context, c chain) (size int64, err error) {
	h, err := f.header(c.last())
	if err != nil {
		return 0, err
	}
	h.Previous = ""
	base, err := f.create(partialMerge, h)
	if err != nil {
		return 0, err
	}
	past, err := f.readChain(ctx, c, io.Discard, base, everything)
	if err != nil {
		return 0, errors.Join(err, base.discard())
	}
	err = base.publish(h.Name+baseSuffix, past, nil)
	return base.sum.Size, err
}
