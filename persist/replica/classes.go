package replica

import (
	"context"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/retention"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

// classKind says how a class is synced.
type classKind uint8

const (
	plainClass   classKind = iota // key by key
	journalClass                  // entry by entry
	localClass                    // not at all: a queue, an index, or the state of projections
	ownClass                      // not at all: sync's state and conflicts
)

// queueFolders show a permanent class to be a queue of the first release, which has no marker.
var queueFolders = []string{"jobs/", "tries/", "dead/"}

// classes finds and remembers the kinds of classes, for one scan or one commit.
type classes struct {
	ctx   context.Context
	db    *persist.DB
	kinds map[string]classKind
}

func (r *Replica) classes(ctx context.Context) *classes {
	return &classes{ctx, r.db, map[string]classKind{syncnames.StateClass: ownClass, syncnames.ConflictClass: ownClass}}
}

func (c *classes) kindOf(class string) (kind classKind, err error) {
	kind, known := c.kinds[class]
	if !known {
		kind, err = c.examine(class)
		if err == nil {
			c.kinds[class] = kind
		}
	}
	return kind, err
}

func (c *classes) examine(class string) (classKind, error) {
	switch role, err := journalfs.RoleOf(c.ctx, c.db, class); {
	case err != nil || role == journalfs.StateClass:
		return localClass, err
	case role == journalfs.JournalClass:
		return c.examineJournal(class)
	}
	if base, ok := strings.CutSuffix(class, ".index"); ok {
		if all, err := c.db.Classes(c.ctx); err != nil || slices.Contains(all, base) {
			return localClass, err
		}
	}
	for _, err := range c.db.History(c.ctx, class, queue.Marker) {
		return localClass, err
	}
	settings, err := c.db.Retention(class)
	if err != nil || !settings.Permanent {
		return plainClass, err
	}
	for _, folder := range queueFolders {
		for _, err := range c.db.Search(c.ctx, persist.Query{Class: class, Prefix: folder, Limit: 1}) {
			return localClass, err
		}
	}
	return plainClass, nil
}

// wouldMark reports whether a value would make a plain class look like another kind.
func (c *classes) wouldMark(key disk.Key, ext string, read func() ([]byte, error)) (bool, error) {
	settings, err := c.db.Retention(key.Class)
	inFolder := func(folder string) bool { return strings.HasPrefix(key.Name, folder) }
	if err != nil || key.Name == queue.Marker || settings.Permanent && slices.ContainsFunc(queueFolders, inFolder) {
		return true, err
	}
	return journalfs.IsJournalFile(persist.Version{Key: key.Name, Ext: ext}, settings, read)
}

// examineJournal tells a journal from a copy of another's folder. Elsewhere such a copy would be a journal of its
// own, which no erasure reaches.
func (c *classes) examineJournal(class string) (classKind, error) {
	original, err := retention.SetFor(store.Of(c.db).Dir, class)
	if err != nil || original == "" || original == class {
		return journalClass, err
	}
	if exists, err := journalfs.Exists(c.ctx, c.db, original); err != nil || exists {
		return localClass, err
	}
	return journalClass, nil
}
