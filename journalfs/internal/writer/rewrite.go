package writer

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/persist"
)

// Erased counts the entries that an erasure changed.
type Erased struct {
	Removed int64
	Cleared int64
}

func (e *Erased) add(more Erased) {
	e.Removed += more.Removed
	e.Cleared += more.Cleared
}

// erasure holds the state of one call of Erase.
type erasure struct {
	*Packer
	member  string
	digests segment.Digests
	packs   map[segment.PackInfo]*rewrite // nil for a pack that is not affected
	opts    []persist.WriteOption
}

// begin discards the record of staged packs, and starts from a view.
func (e *erasure) begin(v *segment.View) {
	e.digests, e.packs = v.Digests, map[segment.PackInfo]*rewrite{}
	e.digests.Salt = cmp.Or(v.Salt, rand.Text())
}

// rewrite is the replacement for one pack, or for the recent files.
type rewrite struct {
	Erased
	packs   []segment.PackInfo
	digests []segment.Digest
}

// stagePacks writes a copy without the member of each pack that mentions them. The manifest does not list the
// copies yet.
func (e *erasure) stagePacks(ctx context.Context, v *segment.View) error {
	for _, p := range v.PackFiles {
		if _, done := e.packs[p.PackInfo]; done {
			continue
		}
		named, err := p.Mentions(ctx, e.member)
		if err != nil {
			return err
		}
		var r *rewrite
		if named {
			if r, err = e.stage(ctx, v, p); err != nil {
				return err
			}
		}
		e.packs[p.PackInfo] = r
	}
	return nil
}

func (e *erasure) stage(ctx context.Context, v *segment.View, p *segment.Pack) (*rewrite, error) {
	var b persist.Batch
	r, pw := &rewrite{}, segment.PackWriter{Erasures: v.Erasures + 1, Expect: p.Entries}
	if err := p.Each(e.withoutMember(r, &pw)); err != nil {
		return nil, err
	}
	r.packs = e.storePacks(&b, pw.Finish(), e.opts...)
	if b.Len() == 0 {
		return r, nil
	}
	return r, e.Commit(ctx, nil, &b)
}

// withoutMember returns a function that erases the member from entries and passes the rest to pw.
func (e *erasure) withoutMember(r *rewrite, pw *segment.PackWriter) func(*entry.Entry) {
	return func(each *entry.Entry) {
		switch e.member {
		case each.Member:
			r.Removed++
			r.digests = append(r.digests, e.digests.Sum(segment.ErasedEntry, each.Key))
		case each.Object:
			r.Cleared++
			r.digests = append(r.digests, e.digests.Sum(segment.ErasedObject, each.Key))
			cleared := *each
			cleared.Object = ""
			pw.Add(&cleared)
		default:
			pw.Add(each)
		}
	}
}

// install puts the staged packs in place, and packs what is left of the recent files.
func (e *erasure) install(ctx context.Context, lock *persist.Lock, v *segment.View) (Erased, error) {
	var b persist.Batch
	e.checkLatest(&b, v)
	var all rewrite
	for _, p := range v.PackFiles {
		r := e.packs[p.PackInfo]
		if r == nil {
			all.packs = append(all.packs, p.PackInfo)
			continue
		}
		e.deletePack(&b, p)
		all.add(r.Erased)
		all.packs, all.digests = append(all.packs, r.packs...), append(all.digests, r.digests...)
	}
	pw := segment.PackWriter{Erasures: v.Erasures + 1}
	e.packRecent(&b, v.Recent, e.withoutMember(&all, &pw))
	if len(all.digests) == 0 {
		return Erased{}, nil
	}
	remaining := e.digests
	remaining.Add(all.digests)
	b.Store(e.Class, segment.ErasedKey, remaining.Text(), e.opts...)
	err := e.storeManifest(&b, segment.Manifest{
		Format: segment.FormatVersion, Through: v.Last(),
		Erasures: v.Erasures + 1, Erased: len(remaining.Sorted), Salt: remaining.Salt,
		Packs: slices.Concat(all.packs, e.storePacks(&b, pw.Finish())),
	})
	if err == nil {
		err = e.Commit(ctx, lock, &b)
	}
	if err != nil {
		return Erased{}, err
	}
	return all.Erased, nil
}

// deleteStaged removes the packs that an interrupted erasure wrote, and returns the view to start from.
func (e *erasure) deleteStaged(ctx context.Context) (*segment.View, error) {
	v, err := e.Reload(ctx) // a hand edit may have put the member where no index says
	if err != nil {
		return nil, err
	}
	var b persist.Batch
	for _, folder := range []string{segment.PacksFolder, segment.IndexFolder} {
		keys, err := e.Keys(ctx, persist.Query{Prefix: folder})
		if err != nil {
			return nil, err
		}
		for _, key := range keys {
			if v.IsStaged(key) {
				b.Delete(e.Class, key)
			}
		}
	}
	if b.Len() == 0 {
		return v, nil
	}
	return v, e.Commit(ctx, nil, &b)
}
