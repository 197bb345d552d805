package persist

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/keys"
)

// RecentChanges yields what the change log holds for the keys of a class ("" for all) that start
// with prefix, last commit first. That is about the last million changes, whatever GC has removed.
// It looks at no value's file, so it has a change by hand or an expiry only once a writer has seen it.
// A key that is gone without a tombstone has a Provisional version, with the time of the value that it lost.
//
// A [Change] without a key stands for changes that a purge has erased. One also comes last, without
// a class, if the store is older than its change log.
func (db *DB) RecentChanges(ctx context.Context, class, prefix string) iter.Seq2[Change, error] {
	wanted := func(c changelog.Change) bool {
		return (class == "" || c.Class == class) && (c.Kind == changelog.Purged || strings.HasPrefix(c.Name, prefix))
	}
	return func(yield func(Change, error) bool) {
		parts, whole, err := db.changeLogParts(ctx, wanted)
		if class != "" {
			err = cmp.Or(keys.CheckClass(class), err)
		}
		for i := len(parts) - 1; i >= 0 && err == nil; i-- {
			var changes []changelog.Change
			err = db.readChangeLog(ctx, db.store.Log.ChangesAfter(parts[i].after), parts[i].to, func(_ changeLogPart, all []changelog.Change) {
				changes = append(changes, all...)
			})
			for _, c := range slices.Backward(changes) {
				change := changeOf(c, false)
				change.Provisional = c.Kind == changelog.Noted && c.Tombstone()
				if wanted(c) && !yield(change, nil) {
					return
				}
			}
		}
		// The oldest parts may have been removed meanwhile.
		if errors.Is(err, ErrCursorTooOld) || err == nil && !whole {
			yield(changeOf(changelog.Change{}, true), nil)
		} else if err != nil {
			yield(Change{}, err)
		}
	}
}

// changeLogPart is as much of the change log as is read at once. The log can only be read forwards.
type changeLogPart struct {
	after wal.Cursor
	to    wal.Pos
}

// changeLogParts returns the parts that have a wanted change, and whether the log has every write of the store.
func (db *DB) changeLogParts(ctx context.Context, wanted func(changelog.Change) bool) (parts []changeLogPart, whole bool, err error) {
	var reader *wal.ChangeReader
	var end wal.Pos
	for last := (wal.Cursor{}); ; {
		openErr := db.store.WhileOpen(ctx, func() (err error) {
			end, err = db.store.Log.Applied()
			if err == nil {
				reader, err = db.store.Log.AllChanges()
			}
			whole = err == nil && db.store.Log.IsFirstMark(reader.Mark)
			return err
		})
		if openErr != nil || err != nil && reader.Cursor == last {
			return nil, false, cmp.Or(openErr, err)
		}
		parts, last = nil, reader.Cursor
		err = db.readChangeLog(ctx, reader, end, func(part changeLogPart, changes []changelog.Change) {
			if slices.ContainsFunc(changes, wanted) {
				parts = append(parts, part)
			}
		})
		if !errors.Is(err, ErrCursorTooOld) { // otherwise its start may have moved on
			return parts, whole, err
		}
	}
}

func (db *DB) readChangeLog(ctx context.Context, reader *wal.ChangeReader, to wal.Pos, visit func(changeLogPart, []changelog.Change)) error {
	var changes []changelog.Change
	for more := true; more; {
		var batches []changelog.Batch
		after := reader.Cursor
		err := db.store.WhileOpen(ctx, func() (err error) {
			batches, more, err = reader.Next(to)
			return err
		})
		if err != nil {
			return err
		}
		changes = changes[:0]
		for _, b := range batches {
			changes = append(changes, b.Changes...)
		}
		visit(changeLogPart{after, wal.Pos(reader.Pos)}, changes)
	}
	return nil
}
