// Package backup copies an open store, as it is at one moment, into a folder or a tar archive. It
// keeps a folder of such archives up to date, and restores from all of them.
//
// Every copy goes from a source, which is a walk of a store or a reader of archives, to a sink,
// which is a new store, a writer of an archive or a manifest. A copy refuses to open until it is
// whole and durable, and one that fails is removed. A backup lists its files with their checksums,
// and is verified against that list when it is read.
package backup

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/fsjournal/fsjournal/internal/store"
)

// Options are the settings of a backup into a folder.
type Options struct {
	Link     string // an earlier backup, with which unchanged files are shared
	Progress func(done, total int64)
}

// ToFolder copies a store into a folder that is new or empty.
func ToFolder(ctx context.Context, s *store.Store, folder string, opts Options) (Copied, error) {
	t, err := newTarget(folder)
	if err != nil {
		return Copied{}, err
	}
	t.list = new(List)
	defer t.list.Close()
	if opts.Link != "" {
		if err := t.shareWith(opts.Link); err != nil {
			return Copied{}, err
		}
	}
	return copyStore(ctx, s, t, everything, opts.Progress)
}

func copyStore(ctx context.Context, s *store.Store, t *target, wanted filter, progress func(done, total int64)) (Copied, error) {
	err := withWalk(ctx, s, progress, func(ctx context.Context, w *walk) error {
		if err := s.RequireOutside(t.dir.Root); err != nil {
			return err
		}
		w.out, w.wanted = t, wanted
		return t.fill(ctx, w.all)
	})
	return t.copied, err
}

// ToStream writes a store as a tar archive.
func ToStream(ctx context.Context, s *store.Store, stream io.Writer, progress func(done, total int64)) (copied Copied, err error) {
	err = withWalk(ctx, s, progress, func(ctx context.Context, w *walk) error {
		out, err := newArchiveWriter(s.CallerWriter(ctx, stream), header{Time: timeOf(s.Now())})
		if err != nil {
			return err
		}
		defer out.list.Close()
		w.out = out
		past, err := w.all(ctx)
		if err == nil {
			err = out.finish(past, nil)
		}
		copied = out.copied
		return err
	})
	return copied, err
}

func withWalk(ctx context.Context, s *store.Store, progress func(done, total int64), work func(context.Context, *walk) error) error {
	return s.WithMeter(ctx, progress, func(ctx context.Context, meter *store.Meter) error {
		return s.WhileOpenCancelable(ctx, func(ctx context.Context) error {
			w := &walk{store: s, meter: meter, wanted: everything}
			var listErr, idErr error
			w.sourceList, listErr = ReadList(s.Dir)
			defer w.sourceList.Close()
			w.id, idErr = idOf(s.Dir)
			if err := cmp.Or(listErr, idErr); err != nil {
				return err
			}
			return work(ctx, w)
		})
	})
}

// closing calls work and then closes c.
func closing(c io.Closer, work func() error) (err error) {
	defer func() { err = errors.Join(err, c.Close()) }()
	return work()
}
