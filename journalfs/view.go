package journalfs

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// How long a view is trusted against changes made by hand. Changes made
// through the store are seen at once.
const recheckEvery = 500 * time.Millisecond

// view is the journal at one moment. It never changes, and holds no file open:
// one that has gone meanwhile shows up as a [staleError].
type view struct {
	manifest
	stored persist.Object // the manifest's file
	packs  []*pack
	starts []int64 // how many entries lie before each pack, then in them all
	recent []*recentFile
	erased digests
	keys   *keyIndex // shared with later views, as long as entries are only added
	loaded time.Time
}

// staleError asks [Journal.withView] to look at the files again. The cause is
// reported only if that keeps making no difference.
type staleError struct {
	cause    error
	progress bool // the next try will differ even if the files do not
}

func (e *staleError) Error() string { return e.cause.Error() }
func (e *staleError) Unwrap() error { return e.cause }

func isNotFound(err error) bool { return errors.Is(err, persist.ErrNotFound) }

func sameVersion(a, b persist.Version) bool { return a.Key == b.Key && a.Time.Equal(b.Time) }

func sameObject(a, b persist.Object) bool {
	return sameVersion(a.Version, b.Version) && bytes.Equal(a.Data, b.Data)
}

func (j *Journal) missing(key string, position int64) error {
	return damaged(j.class+"/"+key, "the file is missing, and with it the entries from position %d; restore it from a backup", position)
}

// last returns the highest position ever given.
func (v *view) last() int64 {
	if r := v.newest(); r != nil {
		return r.last()
	}
	return v.Through
}

func (v *view) newest() *recentFile {
	if len(v.recent) == 0 {
		return nil
	}
	return v.recent[len(v.recent)-1]
}

func (v *view) packed() int64 { return v.starts[len(v.packs)] }
func (v *view) count() int64  { return v.packed() + v.last() - v.Through }

// withView runs fn on the present view, and again on a later one whenever
// packing, erasure or a person took a file from under it.
func (j *Journal) withView(ctx context.Context, fn func(*view) error) error {
	const patience = 3
	v, err := j.current(ctx)
	for futile := 0; err == nil; {
		err = fn(v)
		stale, ok := errors.AsType[*staleError](err)
		if !ok {
			break
		}
		before := v.stored.Version
		if v, err = j.reload(ctx); err != nil {
			break
		}
		if stale.progress || !sameVersion(before, v.stored.Version) {
			futile = 0
		} else if futile++; futile == patience {
			return stale.cause
		}
	}
	return err
}

// current returns a view that holds every write that has returned anywhere.
// While nothing changes it makes no system call.
func (j *Journal) current(ctx context.Context) (*view, error) {
	if j.life.Err() != nil {
		return nil, persist.ErrClosed
	}
	return j.latestView(ctx)
}

// latestView is current, for work that Close waits for.
func (j *Journal) latestView(ctx context.Context) (*view, error) {
	for {
		v := j.latest.Load()
		if v == nil || time.Since(v.loaded) > recheckEvery {
			return j.replace(ctx, v)
		}
		next, err := j.advance(ctx, v)
		switch {
		case err != nil:
			return nil, err
		case next == nil:
			return j.reload(ctx)
		case next == v:
			return v, nil
		}
		j.latest.CompareAndSwap(v, next)
	}
}

// advance returns v with one more append read, or v itself if that is the
// latest. It returns nil if more has changed than appends explain.
func (j *Journal) advance(ctx context.Context, v *view) (*view, error) {
	// First: once the newest file has grown, the next has another name.
	if r := v.newest(); r != nil && len(r.Data) < maxGrowingBytes {
		same, err := j.isNewest(ctx, r.Version)
		if err != nil {
			return nil, err
		}
		if !same {
			return j.readGrowth(ctx, v)
		}
	}
	found, err := j.db.Fetch(ctx, j.class, manifestKey, recentKey(v.last()+1))
	if err != nil || !sameObject(found[0], v.stored) {
		return nil, err
	}
	if !found[1].Exists() {
		return v, nil
	}
	file, err := j.parseRecent(found[1], v.last(), nil)
	if err != nil {
		return nil, err
	}
	return v.with(file), nil
}

// isNewest reports whether a version is its key's newest, without reading it.
func (j *Journal) isNewest(ctx context.Context, version persist.Version) (bool, error) {
	for found, err := range j.db.Search(ctx, persist.Query{Class: j.class, Prefix: version.Key, Limit: 1}) {
		return sameVersion(found, version), err
	}
	return false, nil
}

func (j *Journal) readGrowth(ctx context.Context, v *view) (*view, error) {
	r := v.newest()
	o, err := j.fetch(ctx, r.Key)
	if err != nil || !r.grewInto(o) {
		return nil, err
	}
	file, err := j.parseRecent(o, r.first()-1, r)
	if err != nil {
		return nil, err
	}
	return v.with(file), nil
}

// with returns v with a recent file added, or put in place of the newest.
func (v *view) with(file *recentFile) *view {
	next, keep := *v, len(v.recent)
	if r := v.newest(); r != nil && r.Key == file.Key {
		keep--
	}
	next.recent = append(slices.Clip(v.recent[:keep]), file)
	return &next
}

// replace loads a view in place of old, unless another caller just has.
func (j *Journal) replace(ctx context.Context, old *view) (*view, error) {
	j.loading.Lock()
	if j.latest.Load() != old {
		j.loading.Unlock()
		return j.latestView(ctx)
	}
	defer j.loading.Unlock()
	return j.load(ctx)
}

// reload returns a view that takes nothing on trust from the last.
func (j *Journal) reload(ctx context.Context) (*view, error) {
	j.loading.Lock()
	defer j.loading.Unlock()
	return j.load(ctx)
}
