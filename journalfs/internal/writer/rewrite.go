package writer

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/persist"
)

// Erased counts the entries that an erasure changed.
type Erased struct {
	Removed int64 `json:"removed"`
	Cleared int64 `json:"cleared"`
}

func (e *Erased) add(more Erased) {
	e.Removed += more.Removed
	e.Cleared += more.Cleared
}

// erasure holds the state of one call of Erase or EraseMarked.
type erasure struct {
	*Packer
	member  string          // empty if the marks say what to erase
	time    int64           // when member is erased, in Unix seconds
	marks   []segment.Mark  // from another journal
	members map[string]bool // those that were found

	added   []segment.Mark                // the marks that the journal lacked
	digests segment.Digests               // the journal's, with those
	packs   map[segment.PackInfo]*rewrite // nil for a pack that is not affected
	opts    []persist.WriteOption
}

// begin discards the record of staged packs, and starts from a view.
func (e *erasure) begin(v *segment.View) error {
	salt, marks := cmp.Or(v.Salt, rand.Text()), slices.Clone(e.marks)
	if v.Salt == "" && len(marks) > 0 {
		salt = marks[0].Salt
	}
	if e.member != "" {
		mark := segment.NewMark(salt, segment.ErasedMember, e.member)
		mark.Time = e.time
		if earlier := v.Digests.ErasedAt(e.member); earlier > e.time {
			// A clock is wrong, and the entries since that erasure are dated just after it.
			mark.Time = min(earlier+1, entry.MaxUnix)
		}
		// Only the time can reach the trimmed entries, in archives and other journals. It is later than
		// theirs, so that a repeat of the erasure can tell that it has covered them.
		mark.Time = max(mark.Time, min(v.Trimmed.Recorded+1, entry.MaxUnix))
		marks = append(marks, mark)
	}
	e.added = slices.DeleteFunc(marks, func(m segment.Mark) bool { return !v.Digests.Lacks(m) })
	e.digests, e.packs = v.Digests.With(e.added), map[segment.PackInfo]*rewrite{}
	e.digests.Salt = salt
	if e.member != "" {
		return nil
	}
	return e.digests.CheckSalts()
}

// rewrite is the replacement for one pack, or for the recent files.
type rewrite struct {
	Erased
	packs []segment.PackInfo
	marks []segment.Mark
}

// stagePacks writes a copy without the member of each pack that mentions them. The manifest does not list the
// copies yet.
func (e *erasure) stagePacks(ctx context.Context, v *segment.View) error {
	for _, p := range v.PackFiles {
		if _, done := e.packs[p.PackInfo]; done {
			continue
		}
		named, err := e.affects(ctx, v, p)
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
	if err := e.filter(ctx, v, r, p.Each, pw.Add); err != nil {
		return nil, err
	}
	r.packs = e.storePacks(&b, pw.Finish(), e.opts...)
	if b.Len() == 0 {
		return r, nil
	}
	return r, e.Commit(ctx, nil, &b)
}

// install puts the staged packs in place, and packs what is left of the recent files.
func (e *erasure) install(ctx context.Context, lock *persist.Lock, v *segment.View) (Erased, error) {
	var changes persist.Batch
	var all rewrite
	for _, p := range v.PackFiles {
		r := e.packs[p.PackInfo]
		if r == nil {
			all.packs = append(all.packs, p.PackInfo)
			continue
		}
		e.deletePack(&changes, p)
		all.add(r.Erased)
		all.packs, all.marks = append(all.packs, r.packs...), append(all.marks, r.marks...)
	}
	pw := segment.PackWriter{Erasures: v.Erasures + 1}
	recent := func(fn func(*entry.Entry)) error { e.packRecent(&changes, v.Recent, fn); return nil }
	if err := e.filter(ctx, v, &all, recent, pw.Add); err != nil {
		return Erased{}, err
	}
	inTrimmed := e.mayCoverTrimmed(v)
	if len(all.marks) == 0 && len(e.added) == 0 && !inTrimmed {
		return Erased{}, nil
	}
	var b persist.Batch
	e.checkLatest(&b, v)
	m := v.Manifest
	if len(all.marks) > 0 {
		b.Append(&changes)
		m.Through, m.Reached, m.Packs = v.Last(), 0, slices.Concat(all.packs, e.storePacks(&b, pw.Finish()))
	}
	if len(all.marks) > 0 || inTrimmed {
		m.Erasures++
	}
	digests := e.digests.With(all.marks)
	text := digests.Text()
	m.Erased, m.ErasedSum, m.Salt = digests.Len(), xxhash.Sum64String(text), digests.Salt
	m.Erasing = m.Erasing || e.member == "" && (m.Erasures != v.Erasures || e.opts != nil)
	b.Store(e.Class, segment.ErasedKey, text, e.opts...)
	err := e.storeManifest(&b, m)
	if err == nil {
		err = e.Commit(ctx, lock, &b)
	}
	if err != nil {
		return Erased{}, err
	}
	return all.Erased, nil
}

// mayCoverTrimmed reports whether projections may have the member from entries that were trimmed. Their digests
// cannot tell, but an earlier erasure may have covered them all.
func (e *erasure) mayCoverTrimmed(v *segment.View) bool {
	switch {
	case v.Trimmed.Through == 0:
		return false
	case e.member != "":
		return v.Digests.ErasedAt(e.member) <= v.Trimmed.Recorded
	}
	return slices.ContainsFunc(e.added, func(m segment.Mark) bool { return m.Time != 0 })
}

// deleteStaged removes the packs that an interrupted erasure wrote, and returns the view to start from.
func (pk *Packer) deleteStaged(ctx context.Context) (*segment.View, error) {
	v, err := pk.Reload(ctx) // a hand edit may have put the member where no index says
	if err != nil {
		return nil, err
	}
	var b persist.Batch
	for _, folder := range []string{segment.PacksFolder, segment.IndexFolder} {
		keys, err := pk.Keys(ctx, persist.Query{Prefix: folder})
		if err != nil {
			return nil, err
		}
		for _, key := range keys {
			if v.IsStaged(key) {
				b.Delete(pk.Class, key)
			}
		}
	}
	if b.Len() == 0 {
		return v, nil
	}
	return v, pk.Commit(ctx, nil, &b)
}
