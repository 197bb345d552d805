package replica

import (
	"context"
	"encoding/hex"
	"strings"

	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/persist"
)

// removedPrefix comes before the hash in the key of a value that is kept because a peer's file was removed by
// hand. No record lists such a copy, so it stays in this store.
const removedPrefix = "removed-"

// keepRemoved saves a value that is about to go only because a file has gone in another store. That may have
// been an accident, and this may be the last copy.
func (m *merger) keepRemoved(ours, next *record) {
	old, winner := ours.winner(), next.winner()
	if !winner.byHand || !old.live() || next.holds(old.content) || !sameDots(next.purges, ours.purges) {
		return
	}
	key := ours.id.ConflictPrefix() + removedPrefix + hex.EncodeToString(old.hash[:]) + old.ext
	storeCopy(&m.update.batch, ours.key(), key, m.value(ours, old.content), old.ext)
	m.Conflicts++
}

// discardRemoved deletes the copies that [merger.keepRemoved] has made of some keys.
func (r *Replica) discardRemoved(ctx context.Context, ids map[syncnames.ID][]dot) error {
	var b persist.Batch
	for id := range ids {
		for v, err := range r.db.Search(ctx, persist.Query{Class: syncnames.ConflictClass, Prefix: id.ConflictPrefix() + removedPrefix}) {
			if err != nil {
				return err
			}
			// A peer can end an ID in its scope with the hash of any key.
			c, err := r.readConflict(ctx, strings.TrimSuffix(v.Key, nameSuffix))
			if ignoreNotFound(err) != nil {
				return err
			} else if err != nil || syncnames.Of(c.Class, c.Key) == id {
				b.Delete(v.Class, v.Key)
			}
		}
	}
	if b.Len() == 0 {
		return nil
	}
	_, err := r.db.Commit(ctx, &b)
	return err
}
