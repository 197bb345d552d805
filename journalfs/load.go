package journalfs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// How much memory blocks of indexes keep from one load to the next. It is
// enough for all that queries by member, or by object, need.
const (
	cachedBytesPerEntry = 12
	minCachedBytes      = 8 << 20
	maxCachedBytes      = 128 << 20
)

// load makes and publishes a view, keeping what still holds of the last one.
// The caller holds j.loading.
func (j *Journal) load(ctx context.Context) (*view, error) {
	old := cmp.Or(j.latest.Load(), &view{})
	before, err := j.fetch(ctx, manifestKey)
	for err == nil {
		v, loadErr := j.loadUnder(ctx, before, old)
		// Every change but an append replaces the manifest. If it is still the
		// same, what was read belongs together, and what was missing is lost.
		var after persist.Object
		after, err = j.fetch(ctx, manifestKey)
		if err == nil && sameVersion(before.Version, after.Version) {
			if loadErr == nil || errors.Is(loadErr, persist.ErrDamaged) {
				j.latest.Store(v) // nil, after damage, so that nobody goes on from the old view
			}
			return v, loadErr
		}
		before = after
	}
	return nil, err
}

func (j *Journal) loadUnder(ctx context.Context, stored persist.Object, old *view) (v *view, err error) {
	v = &view{manifest: old.manifest, stored: stored, erased: old.erased, keys: old.keys, loaded: time.Now()}
	first, replaced := old.keys == nil, !sameObject(old.stored, stored)
	if first || replaced {
		if v.manifest, err = j.parseManifest(stored); err != nil {
			return nil, err
		}
	}
	if first || !stored.Exists() {
		if err := j.checkListed(ctx, v); err != nil {
			return nil, err
		}
	}
	if v.Erasures != old.Erasures || v.Erased != old.Erased || v.Salt != old.Salt {
		if v.erased, err = j.loadDigests(ctx, &v.manifest); err != nil {
			return nil, err
		}
	}
	// Packing is too frequent to be a reason to look at every pack.
	recheck := !replaced || time.Since(old.loaded) > recheckEvery
	if !recheck {
		v.loaded = old.loaded
	}
	packsKept := j.loadPacks(v, old, recheck)
	recentKept, err := j.loadRecent(ctx, v, old)
	if err != nil {
		return nil, err
	}
	if first || !packsKept || !recentKept || v.Erasures != old.Erasures || v.last() < old.last() {
		v.keys = newKeyIndex(v)
	}
	v.trimCaches()
	return v, nil
}

// checkListed refuses a manifest that is missing or older than the packs.
// Going by it would hide entries and give their positions out again.
func (j *Journal) checkListed(ctx context.Context, v *view) error {
	keys, err := j.keysUnder(ctx, j.class, packsFolder)
	if err != nil {
		return err
	}
	listed := make(map[string]bool, len(v.Packs))
	for _, p := range v.Packs {
		listed[packsFolder+p.Name] = true
	}
	for _, key := range keys {
		if !listed[key] && (!v.stored.Exists() || !v.isStaged(key)) {
			return damaged(j.class+"/"+manifestKey, "it is missing or does not list %s; restore it from a backup", key)
		}
	}
	return nil
}

// loadPacks reports whether all the packs that old had opened are as they were.
func (j *Journal) loadPacks(v, old *view, recheck bool) (kept bool) {
	if recheck {
		j.files.flush()
	}
	known := make(map[packInfo]*pack, len(old.packs))
	for _, p := range old.packs {
		known[p.packInfo] = p
	}
	kept, v.starts = true, make([]int64, 1, len(v.Packs)+1)
	for _, info := range v.Packs {
		p := known[info]
		if p != nil && recheck && p.changed() {
			p, kept = nil, false
		}
		if p == nil {
			p = &pack{packInfo: info, j: j}
		}
		v.starts = append(v.starts, v.packed()+int64(info.Entries))
		v.packs = append(v.packs, p)
	}
	return kept
}

// trimCaches bounds the memory that the table of keys and the packs' indexes
// hold. Nobody else may have the view yet.
func (v *view) trimCaches() {
	if v.keys.isFull(v) {
		v.keys = newKeyIndex(v)
	}
	limit := min(max(minCachedBytes, cachedBytesPerEntry*v.packed()), maxCachedBytes)
	var cached int64
	for _, p := range slices.Backward(v.packs) {
		if o := p.opened.Load(); o != nil {
			cached += o.index.Cached()
			if cached > limit {
				o.index.Forget()
			}
		}
	}
}

// loadRecent reports whether the files that old had read have at most grown.
func (j *Journal) loadRecent(ctx context.Context, v, old *view) (kept bool, err error) {
	files, err := j.db.FetchPrefix(ctx, j.class, recentFolder)
	if err != nil {
		return false, err
	}
	slices.SortFunc(files, func(a, b persist.Object) int {
		return cmp.Or(cmp.Compare(len(a.Key), len(b.Key)), strings.Compare(a.Key, b.Key))
	})
	known := make(map[string]*recentFile, len(old.recent))
	for _, r := range old.recent {
		known[r.Key] = r
	}
	kept = true
	for _, o := range files {
		if want := recentKey(v.last() + 1); o.Key != want {
			return false, j.outOfSequence(v, o, want)
		}
		if r := known[o.Key]; r != nil && !r.grewInto(o) {
			kept = false
		}
		r, err := j.parseRecent(o, v.last(), known[o.Key])
		if err != nil {
			return false, err
		}
		v.recent = append(v.recent, r)
	}
	return kept, nil
}

func (j *Journal) outOfSequence(v *view, found persist.Object, want string) error {
	if len(found.Key) == len(want) && found.Key < want {
		return damaged(j.db.Path(found.Version), "its positions are already in another file")
	}
	return j.missing(want, v.last()+1)
}

// fetch returns a key of the journal's class, which may be absent.
func (j *Journal) fetch(ctx context.Context, key string) (persist.Object, error) {
	found, err := j.db.Fetch(ctx, j.class, key)
	if err != nil {
		return persist.Object{}, err
	}
	return found[0], nil
}

func (j *Journal) keysUnder(ctx context.Context, class, prefix string) ([]string, error) {
	return j.searchKeys(ctx, persist.Query{Class: class, Prefix: prefix})
}

func (j *Journal) searchKeys(ctx context.Context, q persist.Query) ([]string, error) {
	var keys []string
	for version, err := range j.db.Search(ctx, q) {
		if err != nil {
			return nil, err
		}
		keys = append(keys, version.Key)
	}
	return keys, nil
}
