package segment

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// How much memory blocks of indexes may keep. Up to a million entries, it is
// enough for all that queries by member, or by object, need.
const (
	cachedBytesPerEntry = 12
	minCachedBytes      = 8 << 20
	maxCachedBytes      = 12 << 20
)

// readView builds the view for a manifest, and reuses the parts of old that have not changed.
func (k *Keyspace) readView(ctx context.Context, stored persist.Object, old *View) (v *View, err error) {
	v = &View{Manifest: old.Manifest, ManifestFile: stored, Digests: old.Digests, keys: old.keys, loaded: time.Now()}
	first, replaced := old.keys == nil, !sameObject(old.ManifestFile, stored)
	if first || replaced {
		if v.Manifest, err = k.ParseManifest(stored); err != nil {
			return nil, err
		}
	}
	if first || !stored.Exists() {
		if err := k.CheckListed(ctx, v); err != nil {
			return nil, err
		}
	}
	if v.Erasures != old.Erasures || v.Erased != old.Erased || v.Salt != old.Salt || v.ErasedSum != old.ErasedSum {
		if v.Digests, err = k.readDigests(ctx, &v.Manifest); err != nil {
			return nil, err
		}
	}
	// Packing replaces the manifest often, so that alone does not trigger a check of every pack.
	recheck := !replaced || time.Since(old.loaded) > recheckEvery
	if !recheck {
		v.loaded = old.loaded
	}
	packsKept := k.reusePacks(v, old, recheck)
	k.reuseKeyFiles(v, old)
	recentKept, err := k.readRecent(ctx, v, old)
	if err != nil {
		return nil, err
	}
	if first || !packsKept || !recentKept || v.Erasures != old.Erasures || v.Trimmed.Through != old.Trimmed.Through || v.Last() < old.Last() {
		v.keys = newKeyIndex(v)
	}
	v.trimCaches()
	return v, nil
}

// CheckListed reports damage if the manifest is missing or does not list a pack. Trusting such a manifest would
// hide entries and reuse their positions.
func (k *Keyspace) CheckListed(ctx context.Context, v *View) error {
	keys, err := k.Keys(ctx, persist.Query{Prefix: PacksFolder})
	if err != nil {
		return err
	}
	listed := make(map[string]bool, len(v.Packs))
	for _, p := range v.Packs {
		listed[PacksFolder+p.Name] = true
	}
	for _, key := range keys {
		if !listed[key] && (!v.ManifestFile.Exists() || !v.IsStaged(key)) {
			return Damaged(k.Class+"/"+ManifestKey, "it is missing or does not list %s; restore it from a backup", key)
		}
	}
	return nil
}

// reusePacks fills in v's packs. It reports whether all the packs that old had opened are unchanged.
func (k *Keyspace) reusePacks(v, old *View, recheck bool) (kept bool) {
	if recheck {
		k.files.closeAll()
	}
	known := make(map[PackInfo]*Pack, len(old.PackFiles))
	for _, p := range old.PackFiles {
		known[p.PackInfo] = p
	}
	kept, v.Starts = true, make([]int64, 1, len(v.Packs)+1)
	for _, info := range v.Packs {
		p := known[info]
		if p != nil && recheck && p.changed() {
			p, kept = nil, false
		}
		if p == nil {
			p = &Pack{PackInfo: info, keys: k}
		}
		v.Starts = append(v.Starts, v.packed()+int64(info.Entries))
		v.PackFiles = append(v.PackFiles, p)
	}
	return kept
}

// trimCaches bounds the memory used by the key index and the packs' indexes. The view must not be shared yet.
func (v *View) trimCaches() {
	if v.keys.isFull(v) {
		v.keys = newKeyIndex(v)
	}
	v.trimIndexes()
}

// trimIndexes bounds the blocks that the packs' indexes hold, in favour of the newest packs.
func (v *View) trimIndexes() {
	limit := min(max(minCachedBytes, cachedBytesPerEntry*v.packed()), maxCachedBytes)
	var cached int64
	for _, p := range slices.Backward(v.PackFiles) {
		if o := p.opened.Load(); o != nil {
			cached += o.index.Cached()
			if cached > limit {
				o.index.Forget()
			}
		}
	}
}

// readRecent reads v's recent files. It reports whether those that old had read are unchanged or only longer.
func (k *Keyspace) readRecent(ctx context.Context, v, old *View) (kept bool, err error) {
	files, err := k.DB.FetchPrefix(ctx, k.Class, RecentFolder)
	if err != nil {
		return false, err
	}
	slices.SortFunc(files, func(a, b persist.Object) int {
		return cmp.Or(cmp.Compare(len(a.Key), len(b.Key)), strings.Compare(a.Key, b.Key))
	})
	known := make(map[string]*RecentFile, len(old.Recent))
	for _, r := range old.Recent {
		known[r.Key] = r
	}
	kept = true
	for i, o := range files {
		if want := RecentKey(v.Last() + 1); o.Key != want {
			return false, k.outOfSequence(v, o, want)
		}
		if r := known[o.Key]; r != nil && !r.grewInto(o) {
			kept = false
		}
		// A merge brings in versions of the file that was the newest when the copies parted.
		if old.keys == nil || !kept || i == len(files)-1 {
			if err := k.checkDiverged(ctx, o.Key); err != nil {
				return false, err
			}
		}
		r, err := k.parseRecent(o, v.Last(), known[o.Key])
		if err != nil {
			return false, err
		}
		v.Recent = append(v.Recent, r)
	}
	return kept, nil
}

func (k *Keyspace) outOfSequence(v *View, found persist.Object, want string) error {
	if len(found.Key) == len(want) && found.Key < want {
		return Damaged(k.DB.Path(found.Version), "its positions are already in another file")
	}
	return k.missing(want, v.Last()+1)
}

// readAppend returns v with the next append added, or v itself if there is none. It returns nil if something
// other than an append has happened.
func (k *Keyspace) readAppend(ctx context.Context, v *View) (*View, error) {
	// Check for growth first, because it changes the name of the next file.
	if r := v.Newest(); r != nil && len(r.Data) < maxGrowingBytes {
		same, err := k.isNewest(ctx, r.Version)
		if err != nil {
			return nil, err
		}
		if !same {
			o, err := k.Fetch(ctx, r.Key)
			if err != nil || !r.grewInto(o) {
				return nil, err
			}
			return k.viewWith(v, o, r.first()-1, r)
		}
	}
	found, err := k.DB.Fetch(ctx, k.Class, ManifestKey, RecentKey(v.Last()+1))
	if err != nil || !sameObject(found[0], v.ManifestFile) {
		return nil, err
	}
	if !found[1].Exists() {
		return v, nil
	}
	return k.viewWith(v, found[1], v.Last(), nil)
}

func (k *Keyspace) viewWith(v *View, o persist.Object, after int64, known *RecentFile) (*View, error) {
	file, err := k.parseRecent(o, after, known)
	if err != nil {
		return nil, err
	}
	return v.With(file), nil
}

// isNewest reports whether a version is its key's newest, without reading it.
func (k *Keyspace) isNewest(ctx context.Context, version persist.Version) (bool, error) {
	for found, err := range k.DB.Search(ctx, persist.Query{Class: k.Class, Prefix: version.Key, Limit: 1}) {
		return sameVersion(found, version), err
	}
	return false, nil
}
