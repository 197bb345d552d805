package journalfs

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// Erased counts the entries that one call of [Journal.Erase] changed.
type Erased struct {
	Removed int64 // the member's own, cancellations included
	Cleared int64 // those of others whose object was the member
}

func (e *Erased) add(more Erased) {
	e.Removed += more.Removed
	e.Cleared += more.Cleared
}

// Erase removes a member's entries, and clears the object of other entries that
// point at the member. When it returns nil, no file in the store holds what was
// removed. If it is interrupted, calling it again finishes the work.
//
// Other positions stay as they are. A salted digest of each key remains, so
// that a late retry gets [ErrErased].
//
// Projections' state in the store is built again: at once for live projections,
// and otherwise by the next catch-up, being unreadable until then. [Journal.Status]
// marks projections that keep state elsewhere as needing a rebuild.
//
// It deletes no file that a person left in the journal's classes. If one may hold
// the member, it fails with [persist.ErrCopies] and names the file; remove that,
// and erase again.
//
// On a full disk it takes effect pack by pack, and recording waits. Until it has
// finished, an activity of the member's that was cancelled may count again.
//
// Backups are beyond its reach, as is the member's name where it is part of
// another member's key or context.
func (j *Journal) Erase(ctx context.Context, member string) (Erased, error) {
	if err := referenceArgument(fieldMember, member); err != nil {
		return Erased{}, err
	}
	erased, err := j.eraseEntries(ctx, member)
	if err != nil {
		return erased, err
	}
	// A projection that fails must not keep the member's data in the store.
	unheard := j.catchUpLive(ctx)
	if err := j.dropStaleState(ctx); err != nil {
		return erased, err
	}
	err = errors.Join(j.purge(ctx, j.class), j.purge(ctx, j.stateClass))
	if err == nil {
		err = j.checkForCopies(ctx, member)
	}
	j.requestPacking()
	if err != nil {
		return erased, err
	}
	if unheard != nil {
		return erased, &ObserverError{unheard}
	}
	return erased, nil
}

// purge removes all of a class's superseded files, whatever its retention.
func (j *Journal) purge(ctx context.Context, class string) error {
	j.files.flush()
	return j.db.PurgeHistory(ctx, class)
}

// erasure is the work of one Erase, up to the commit that makes it take effect.
type erasure struct {
	j       *Journal
	member  string
	digests digests
	packs   map[packInfo]*rewrite // nil for a pack that is not affected

	useReserve bool
}

// begin forgets what was staged, and starts from a view.
func (e *erasure) begin(v *view) {
	e.digests, e.packs = v.erased, map[packInfo]*rewrite{}
	e.digests.salt = cmp.Or(v.Salt, rand.Text())
}

func (e *erasure) writeOptions() []persist.WriteOption {
	if e.useReserve {
		return []persist.WriteOption{persist.UseReserve()}
	}
	return nil
}

// rewrite is what takes the place of one pack, or of the recent files.
type rewrite struct {
	Erased
	packs   []packInfo
	digests []digest
}

func (j *Journal) eraseEntries(ctx context.Context, member string) (Erased, error) {
	maintenance, err := j.db.Lock(ctx, j.class, maintenanceKey)
	if err != nil {
		return Erased{}, err
	}
	defer j.unlock(maintenance)
	// This lists the folders again, so that a file just copied into one is not missed.
	if _, err := j.db.FetchLatest(ctx, j.class, packsFolder+packName(0, 0, 0), recentKey(0)); err != nil {
		return Erased{}, err
	}
	e := &erasure{j: j, member: member}
	erased, err := e.eraseAtOnce(ctx)
	if vfs.IsFull(err) {
		return e.eraseInSteps(ctx)
	}
	return erased, err
}

// eraseAtOnce takes effect in one commit, so that no reader sees a part of it.
func (e *erasure) eraseAtOnce(ctx context.Context) (Erased, error) {
	j := e.j
	v, err := j.reload(ctx) // a hand edit may have put the member where no index says
	if err != nil {
		return Erased{}, err
	}
	if err := j.deleteStaged(ctx, v); err != nil {
		return Erased{}, err
	}
	e.begin(v)

	// The long part runs while others go on recording.
	if err := j.withView(ctx, func(v *view) error { return e.stagePacks(ctx, v) }); err != nil {
		return Erased{}, err
	}
	// For the rest they wait, or a busy journal would always be a step ahead.
	appends, err := j.db.Lock(ctx, j.class, manifestKey)
	if err != nil {
		return Erased{}, err
	}
	defer j.unlock(appends)
	var erased Erased
	err = j.withView(ctx, func(v *view) (err error) {
		// A pack that was copied back by hand would keep the member.
		if err := j.checkListed(ctx, v); err != nil {
			return err
		}
		if err := e.stagePacks(ctx, v); err != nil {
			return err
		}
		erased, err = e.commit(ctx, appends, v)
		if errors.Is(err, persist.ErrConflict) {
			return &staleError{cause: err}
		}
		return err
	})
	return erased, err
}

// deleteStaged removes the packs that an interrupted erasure wrote. The caller
// holds the maintenance lock, so none is in progress.
func (j *Journal) deleteStaged(ctx context.Context, v *view) error {
	var b persist.Batch
	for _, folder := range []string{packsFolder, indexFolder} {
		keys, err := j.keysUnder(ctx, j.class, folder)
		if err != nil {
			return err
		}
		for _, key := range keys {
			if v.isStaged(key) {
				b.Delete(j.class, key)
			}
		}
	}
	if b.Len() == 0 {
		return nil
	}
	return j.commit(ctx, nil, &b)
}

// stagePacks writes, beside each pack that names the member, one that does not.
func (e *erasure) stagePacks(ctx context.Context, v *view) error {
	for _, p := range v.packs {
		if _, done := e.packs[p.packInfo]; done {
			continue
		}
		named, err := e.isNamedIn(ctx, p)
		if err != nil {
			return err
		}
		var r *rewrite
		if named {
			if r, err = e.stage(ctx, v, p); err != nil {
				return err
			}
		}
		e.packs[p.packInfo] = r
	}
	return nil
}

func (e *erasure) isNamedIn(ctx context.Context, p *pack) (bool, error) {
	r, err := p.reader(ctx)
	for _, f := range []Filter{{Member: e.member}, {Object: e.member}} {
		if err == nil {
			q, _ := f.compile() // Erase has checked the member
			err = r.scan(ctx, &q, func(*Entry) error { return errEnough })
		}
	}
	if errors.Is(err, errEnough) {
		return true, nil
	}
	return false, err
}

func (e *erasure) stage(ctx context.Context, v *view, p *pack) (*rewrite, error) {
	var b persist.Batch
	r, w := &rewrite{}, packWriter{erasures: v.Erasures + 1, expect: p.Entries}
	if err := p.each(e.sift(r, &w)); err != nil {
		return nil, err
	}
	r.packs = e.j.storePacks(&b, w.finish(), e.writeOptions()...)
	if b.Len() == 0 {
		return r, nil
	}
	return r, e.j.commit(ctx, nil, &b)
}

// sift returns a function that passes entries on to w, less the member.
func (e *erasure) sift(r *rewrite, w *packWriter) func(*Entry) {
	return func(entry *Entry) {
		switch e.member {
		case entry.Member:
			r.Removed++
			r.digests = append(r.digests, e.digests.of(erasedEntry, entry.Key))
		case entry.Object:
			r.Cleared++
			r.digests = append(r.digests, e.digests.of(erasedObject, entry.Key))
			cleared := *entry
			cleared.Object = ""
			w.add(&cleared)
		default:
			w.add(entry)
		}
	}
}

// commit puts the staged packs in place, and packs what is left of the recent files.
func (e *erasure) commit(ctx context.Context, lock *persist.Lock, v *view) (Erased, error) {
	var b persist.Batch
	e.j.checkLatest(&b, v)
	var all rewrite
	for _, p := range v.packs {
		r := e.packs[p.packInfo]
		if r == nil {
			all.packs = append(all.packs, p.packInfo)
			continue
		}
		e.j.deletePack(&b, p)
		all.add(r.Erased)
		all.packs, all.digests = append(all.packs, r.packs...), append(all.digests, r.digests...)
	}
	w := packWriter{erasures: v.Erasures + 1}
	e.j.packRecent(&b, v.recent, e.sift(&all, &w))
	if len(all.digests) == 0 {
		return Erased{}, nil
	}
	remaining := e.digests
	remaining.add(all.digests)
	b.Store(e.j.class, erasedKey, remaining.text(), e.writeOptions()...)
	err := e.j.storeManifest(&b, manifest{
		Format: formatVersion, Through: v.last(),
		Erasures: v.Erasures + 1, Erased: len(remaining.sorted), Salt: remaining.salt,
		Packs: slices.Concat(all.packs, e.j.storePacks(&b, w.finish())),
	})
	if err != nil {
		return Erased{}, err
	}
	if err := e.j.commit(ctx, lock, &b); err != nil {
		return Erased{}, err
	}
	return all.Erased, nil
}
