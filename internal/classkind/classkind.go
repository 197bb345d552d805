// Package classkind tells what the classes of a store are used for.
//
// It lists no ordinary class, so its cost does not grow with their keys.
package classkind

import (
	"context"
	"strings"

	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

// Kind is the use of a class, in words for a reader.
type Kind string

// The kinds of class.
const (
	Keys        Kind = "keys"
	Journal     Kind = "journal"
	Projections Kind = "state of projections"
	Queue       Kind = "queue"
	SyncState   Kind = "state of sync"
	Conflicts   Kind = "conflicts of sync"
)

// Of returns the kind of a class. Journals and queues make their classes permanent, so it looks
// only into such classes, and into that of the default journal.
func Of(ctx context.Context, db *persist.DB, class string) (Kind, error) {
	switch class {
	case syncnames.StateClass:
		return SyncState, nil
	case syncnames.ConflictClass:
		return Conflicts, nil
	}
	retention, err := db.Retention(class)
	if err != nil || !retention.Permanent && strings.TrimSuffix(class, ".state") != journalfs.DefaultClass {
		return Keys, err
	}
	switch role, err := journalfs.RoleOf(ctx, db, class); {
	case err != nil:
		return Keys, err
	case role == journalfs.JournalClass:
		return Journal, nil
	case role == journalfs.StateClass:
		return Projections, nil
	}
	for _, err := range db.Search(ctx, persist.Query{Class: class, Glob: queue.Marker}) {
		return Queue, err
	}
	return Keys, nil
}
