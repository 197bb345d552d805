package persist

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/fsjournal/fsjournal/internal/transfer"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// RevertOptions configures [DB.RevertTree].
type RevertOptions struct {
	// Delete also deletes the keys that the folder did not have then.
	Delete bool
}

// RevertTree is [DB.Revert] for every key that a folder had at time t, atomically. It writes only
// those that differ. It fails with [ErrCollected] as [Query.At] does, and with [ErrNotFound] if the
// folder had no keys then. The options may be nil.
func (db *DB) RevertTree(ctx context.Context, class, folder string, t time.Time, opts *RevertOptions) (done Restored, err error) {
	opts = cmp.Or(opts, new(RevertOptions))
	prefix, err := prefixOf(class, folder)
	if err != nil {
		return done, err
	}
	var then []Version
	for v, err := range db.Search(ctx, Query{Class: class, Prefix: prefix, At: t}) {
		if err != nil {
			return done, err
		}
		then = append(then, v)
	}
	if len(then) == 0 || t.IsZero() {
		return done, fmt.Errorf("%w at that time", &NotFoundError{Class: class, Key: prefix})
	}
	ctx, closeFiles := context.WithCancel(ctx)
	defer closeFiles()
	err = db.rewriteTree(ctx, class, prefix, func(_ *Tx, b *Batch, existing []string) error {
		done = Restored{}
		others := map[string]bool{}
		for _, key := range existing {
			others[key] = true
		}
		for _, v := range then {
			old := &lazyReader{ctx: ctx, open: func() (*Stream, error) { return db.OpenAt(ctx, class, v.Key, t) }}
			same, err := db.holdsStill(ctx, v, others[v.Key], old.open)
			if err != nil {
				return err
			}
			delete(others, v.Key)
			if same {
				done.Unchanged++
			} else {
				b.Store(class, v.Key, old, Ext(v.Ext))
				done.Written++
			}
		}
		if opts.Delete {
			for key := range others {
				b.Delete(class, key)
				done.Deleted++
			}
		}
		done.Kept = len(others) - done.Deleted
		return nil
	})
	if err != nil {
		return Restored{}, err
	}
	return done, nil
}

// holdsStill reports whether a key that exists has the format and content of an earlier version.
func (db *DB) holdsStill(ctx context.Context, v Version, exists bool, openEarlier func() (*Stream, error)) (bool, error) {
	if !exists {
		return false, nil
	}
	earlier, err := openEarlier()
	if err != nil {
		return false, err
	}
	defer earlier.Close() //nolint:errcheck // it is only read
	return db.holds(ctx, v.Class, v.Key, v.Ext, earlier.section)
}

// holds reports whether a key's value is just some content. One that is absent or damaged is not.
func (db *DB) holds(ctx context.Context, class, key, ext string, content *io.SectionReader) (bool, error) {
	value, err := db.Open(ctx, class, key)
	if err != nil {
		return false, ignoreAbsence(err)
	}
	defer value.Close() //nolint:errcheck // it is only read
	same, err := transfer.Equal(value.section, content)
	return same && value.Ext == ext, vfs.Ignore(err, ErrDamaged)
}

// lazyReader has its stream open only from the first read to the last, or to the end of its
// context. So a batch may hold any number of them.
type lazyReader struct {
	ctx    context.Context
	open   func() (*Stream, error)
	stream *Stream
	stop   func() bool
	err    error
}

func (r *lazyReader) Read(p []byte) (n int, err error) {
	if r.stream == nil && r.err == nil {
		r.stream, r.err = r.open()
		if r.err == nil {
			r.stop = context.AfterFunc(r.ctx, func() { _ = r.stream.Close() }) // it is only read
		}
	}
	if r.err != nil {
		return 0, r.err
	}
	n, r.err = r.stream.Read(p)
	if errors.Is(r.err, io.EOF) && r.stop() {
		_ = r.stream.Close() // it was only read
	}
	return n, r.err
}
