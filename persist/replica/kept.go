package replica

import (
	"context"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/persist"
)

// removedPrefix comes before the hash in the key of a value that is kept because a peer's file was removed by
// hand. No record lists such a copy, so it stays in this store.
const removedPrefix = "removed-"

func removedKey(id syncnames.ID, c content) string {
	return id.ConflictPrefix() + removedPrefix + hex.EncodeToString(c.hash[:]) + c.ext
}

// keepRemoved saves a value that is about to go only because a file has gone in another store. That may have
// been an accident, and this may be the last copy. It drops the copy when the value comes back.
func (m *merger) keepRemoved(ours, next *record) error {
	old, winner := ours.winner(), next.winner()
	m.needsTidy = m.needsTidy || winner.retracted
	if winner.byHand && old.live() && !next.holds(old.content) && sameDots(next.purges, ours.purges) {
		ttl := m.ttlLeft(persist.Version{Time: time.Unix(0, ours.file.time), TTL: ours.file.ttl})
		storeCopy(&m.update.batch, ours.key(), removedKey(ours.id, old.content), m.value(ours, old.content), old.ext, ttl)
		m.Conflicts++
	}
	if old.byHand && winner.live() && winner.content != old.content {
		for v, err := range m.db.Search(m.ctx, persist.Query{Class: syncnames.ConflictClass, Prefix: removedKey(ours.id, winner.content)}) {
			if err != nil {
				return err
			}
			m.update.batch.Delete(v.Class, v.Key)
		}
	}
	return nil
}

// removedCopies returns the copies that [merger.keepRemoved] has made of a key. The file with each one's
// name is in the list too.
func (r *Replica) removedCopies(ctx context.Context, id syncnames.ID) (all []Conflict, err error) {
	for v, err := range r.db.Search(ctx, persist.Query{Class: syncnames.ConflictClass, Prefix: id.ConflictPrefix() + removedPrefix}) {
		if err != nil {
			return nil, err
		}
		// A peer can end an ID in its scope with the hash of any key.
		c, err := r.readConflict(ctx, strings.TrimSuffix(v.Key, nameSuffix))
		if ignoreNotFound(err) != nil {
			return nil, err
		} else if err != nil || syncnames.Of(c.Class, c.Key) == id {
			c.Loser = v
			all = append(all, c)
		}
	}
	return all, nil
}

// discardRemoved deletes the copies of some keys.
func (r *Replica) discardRemoved(ctx context.Context, ids map[syncnames.ID][]dot) error {
	var b persist.Batch
	for id := range ids {
		copies, err := r.removedCopies(ctx, id)
		if err != nil {
			return err
		}
		for _, c := range copies {
			b.Delete(c.Loser.Class, c.Loser.Key)
		}
	}
	if b.Len() == 0 {
		return nil
	}
	_, err := r.db.Commit(ctx, &b)
	return err
}

// restoreRetracted stores the values again whose removals have been retracted. A person must choose among
// several copies of a key.
func (r *Replica) restoreRetracted(ctx context.Context) error {
	var ids []syncnames.ID
	err := r.inMemory(ctx, func() error {
		ids = slices.Sorted(maps.Keys(r.retracted))
		return nil
	})
	for i := 0; i < len(ids) && err == nil; i++ {
		var copies []Conflict
		copies, err = r.removedCopies(ctx, ids[i])
		copies = slices.DeleteFunc(copies, func(c Conflict) bool { return c.Key == "" || strings.HasSuffix(c.Loser.Key, nameSuffix) })
		if len(copies) == 1 {
			err = r.restore(ctx, copies[0])
		}
	}
	return err
}

func (r *Replica) restore(ctx context.Context, c Conflict) error {
	loser, err := r.db.Open(ctx, c.Loser.Class, c.Loser.Key)
	if err != nil {
		return ignoreNotFound(err)
	}
	defer loser.Close() //nolint:errcheck // it was only read
	err = r.Resolve(ctx, c, loser, persist.Ext(loser.Ext), r.ttlLeft(loser.Version), persist.IfAbsent())
	if errors.Is(err, persist.ErrConflict) { // the key has been written since
		return nil
	}
	return ignoreNotFound(err)
}
