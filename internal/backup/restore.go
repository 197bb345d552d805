package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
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
	r := &restore{target: t, wanted: wanted, progress: progress, at: from.At, logger: opts.Logger}
	switch {
	case from.Stream != nil && from.Path != "":
		err = errors.New("a backup is either a path or a stream, and both are given")
	case from.Stream != nil:
		err = r.fromStream(ctx, "the stream", from.Stream, -1)
	default:
		err = r.fromPath(ctx, from.Path, opts)
	}
	return r.target.copied, err
}

type restore struct {
	target   *target
	wanted   filter
	at       time.Time
	logger   *slog.Logger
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
	wrapped, wrappedErr := folder.findWrapped(states, others)
	switch {
	case err != nil:
		return err
	case wrappedErr != nil && (len(states) == 0 || wrapped.number > states[len(states)-1].number && (r.at.IsZero() || !r.at.Before(wrapped.time))):
		return wrappedErr // the state that is asked for may be in that archive
	case isContinuous(states, others):
		err := r.fromChain(ctx, folder, states)
		if errors.Is(err, disk.ErrDamaged) {
			return errors.Join(err, wrappedErr)
		}
		return err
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
	var file *os.File
	var openErr error
	// A pipe opens only when it has a writer. If that comes too late, the file is closed as garbage.
	if err := unlessCanceled(ctx, func() { file, openErr = os.Open(path) }); err != nil {
		return err
	} else if openErr != nil {
		return openErr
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
	archive, err := openArchive(name, io.TeeReader(&cancelableReader{ctx: ctx, stream: stream}, newMeter(r.progress, size)))
	if err != nil {
		return err
	}
	if !archive.header.isBase() {
		return fmt.Errorf("%s is an increment, which holds only changes; restore from the folder that has its base", name)
	}
	r.target.copied.Time = archive.header.Time
	return r.target.fill(ctx, func(ctx context.Context) (wal.Past, error) {
		err := archive.readEntries(ctx, r.target, r.wanted.withoutError)
		return archive.past, err
	})
}

func (r *restore) fromChain(ctx context.Context, folder archiveFolder, states []state) error {
	i, err := folder.stateAt(states, r.at)
	if err != nil {
		return err
	}
	states = states[:i+1]
	var avoided error // the damage of bases that the restore does without
	for {
		c, err := folder.chainTo(ctx, states)
		if err == nil {
			r.target.copied.Time = c.last().time
			err = r.target.fill(ctx, func(ctx context.Context) (wal.Past, error) {
				return folder.readChain(ctx, c, newMeter(r.progress, c.baseSize+c.increments), r.target, r.wanted)
			})
		}
		bad, isArchive := errors.AsType[archiveError](err)
		if !isArchive || !errors.Is(err, disk.ErrDamaged) {
			if err == nil && avoided != nil {
				r.logger.Warn("a base is damaged, so the same state was restored from the archives before it", "error", avoided)
			}
			return err
		}
		i := slices.Index(states, bad.state)
		if !bad.state.hasBase || !bad.state.hasIncrement || i == 0 {
			return withEarlierTime(errors.Join(avoided, err), states[:i])
		}
		// The state's increment leads to it too, from an older base.
		states[i].hasBase, avoided = false, errors.Join(avoided, err)
		if r.target, err = newTarget(r.target.dir.Root); err != nil {
			return err
		}
	}
}

// withEarlierTime adds to an error the time of the last state before the damage, if there is one.
func withEarlierTime(err error, earlier []state) error {
	if len(earlier) == 0 {
		return err
	}
	return fmt.Errorf("%w; the last state before that is from %s", err, earlier[len(earlier)-1].time.Format(time.RFC3339Nano))
}

func newMeter(progress func(done, total int64), total int64) io.Writer {
	if progress == nil {
		return io.Discard
	}
	return &archiveMeter{progress: progress, total: total}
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
