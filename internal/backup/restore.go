package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// Source has the meanings of persist.BackupSource.
type Source struct {
	Path   string
	Stream io.Reader
	At     time.Time
}

// Restore copies a backup into a directory that is new or empty. It opens a backup that is a
// store with the given options.
func Restore(ctx context.Context, from Source, dir string, opts store.Options, progress func(done, total int64)) (Copied, error) {
	return restoreSome(ctx, from, dir, everything, opts, progress)
}

func restoreSome(ctx context.Context, from Source, dir string, wanted filter, opts store.Options, progress func(done, total int64)) (Copied, error) {
	t, err := newTarget(dir)
	if err != nil {
		return Copied{}, err
	}
	r := &restore{target: t, wanted: wanted, progress: progress, at: from.At}
	switch {
	case from.Stream != nil && from.Path != "":
		err = errors.New("a backup is either a path or a stream, and both are given")
	case from.Stream != nil:
		err = r.fromStream(ctx, "the stream", from.Stream, -1)
	default:
		err = r.fromPath(ctx, from.Path, opts)
	}
	return t.copied, err
}

type restore struct {
	target   *target
	wanted   filter
	at       time.Time
	progress func(done, total int64)
}

func (r *restore) fromPath(ctx context.Context, path string, opts store.Options) error {
	folder, err := archiveFolderAt(path)
	if err != nil {
		return err
	}
	info, err := folder.fs.Stat(folder.root)
	if err != nil {
		return err
	}
	if info.Kind != vfs.Dir {
		return r.fromFile(ctx, path, info)
	}
	states, others, err := folder.list()
	switch {
	case err != nil:
		return err
	case len(states) > 0 && !slices.Contains(others, disk.MetaFolder):
		return r.fromChain(ctx, folder, states)
	case slices.Contains(others, followLock):
		return fmt.Errorf("%s holds no archive, as its first was never finished", path)
	}
	return r.fromStore(ctx, path, opts)
}

func (r *restore) refuseTime(name string) error {
	if r.at.IsZero() {
		return nil
	}
	return fmt.Errorf("%s holds only one moment; a time can be chosen in the folder of a continuous backup", name)
}

func (r *restore) fromStore(ctx context.Context, path string, opts store.Options) error {
	if err := store.RequireStore(path); err != nil {
		return err
	}
	if err := r.refuseTime(path); err != nil {
		return err
	}
	s, err := store.Open(path, opts)
	if err != nil {
		return err
	}
	return closing(s, func() error {
		_, err := copyStore(ctx, s, r.target, r.wanted, r.progress)
		return err
	})
}

// fromFile reads an archive from a file, a pipe or a device.
func (r *restore) fromFile(ctx context.Context, path string, info vfs.Info) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	size := int64(-1)
	if info.Kind == vfs.Regular {
		size = info.Size
	}
	return closing(file, func() error { return r.fromStream(ctx, path, file, size) })
}

func (r *restore) fromStream(ctx context.Context, name string, stream io.Reader, size int64) error {
	if err := r.refuseTime(name); err != nil {
		return err
	}
	archive, err := openArchive(name, io.TeeReader(stream, r.meter(size)))
	if err != nil {
		return err
	}
	if !archive.header.isBase() {
		return fmt.Errorf("%s is an increment, which holds only changes; restore from the folder that has its base", name)
	}
	r.target.copied.Time = archive.header.Time
	return r.target.fill(ctx, func(ctx context.Context) (wal.Past, error) {
		err := archive.readEntries(ctx, r.target, r.wanted)
		return archive.past, err
	})
}

func (r *restore) fromChain(ctx context.Context, folder archiveFolder, states []state) error {
	i, err := folder.stateAt(states, r.at)
	if err != nil {
		return err
	}
	c, err := folder.chainTo(ctx, states[:i+1])
	if err != nil {
		return err
	}
	r.target.copied.Time = c.last().time
	return r.target.fill(ctx, func(ctx context.Context) (wal.Past, error) {
		return folder.readChain(ctx, c, r.meter(c.baseSize+c.increments), r.target, r.wanted)
	})
}

func (r *restore) meter(total int64) io.Writer {
	if r.progress == nil {
		return io.Discard
	}
	return &archiveMeter{progress: r.progress, total: total}
}

// archiveMeter reports how many bytes of archives have been read.
type archiveMeter struct {
	progress    func(done, total int64)
	done, total int64
}

func (m *archiveMeter) Write(p []byte) (int, error) {
	m.done += int64(len(p))
	m.progress(m.done, m.total)
	return len(p), nil
}
