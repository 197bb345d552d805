package journalfs

import (
	"context"
	"encoding/json"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/persist"
)

// entriesKey matches the keys of packs and of recent files.
var entriesKey = regexp.MustCompile(`^(packs/\d{12,}-\d{12,}(-e\d+)?|recent/\d{12,})$`)

// Exists reports whether a class holds a journal, even an empty or damaged one.
// Unlike [Open], it does not make the class a journal's.
func Exists(ctx context.Context, db *persist.DB, class string) (bool, error) {
	if found, err := holdsJournal(ctx, db, class); err != nil || found {
		return found, err
	}
	// A journal without entries has only the retention that Open gave it, and perhaps checkpoints.
	retention, err := db.Retention(class)
	if err != nil || !retention.Permanent {
		return false, err
	}
	for version, err := range db.Search(ctx, persist.Query{Class: class, Limit: 1}) {
		return err == nil && strings.HasPrefix(version.Key, checkpointsFolder), err
	}
	return !strings.HasSuffix(class, stateSuffix), nil
}

// holdsJournal reports whether a class has files that only a journal writes.
func holdsJournal(ctx context.Context, db *persist.DB, class string) (bool, error) {
	retention, err := db.Retention(class)
	if err != nil || len(class) > maxClass {
		return false, err
	}
	for version, err := range db.History(ctx, class, manifestKey) {
		if err != nil || retention.Permanent {
			return err == nil, err
		}
		if version.Ext == codec.JSON {
			if found, err := hasManifest(ctx, db, class); err != nil || found {
				return found, err
			}
		}
		break
	}
	for _, folder := range []string{packsFolder, recentFolder} {
		for version, err := range db.Search(ctx, persist.Query{Class: class, Prefix: folder + "000"}) {
			if err != nil || version.Ext == linesExt && entriesKey.MatchString(version.Key) {
				return err == nil, err
			}
		}
	}
	return false, nil
}

// hasManifest tells a journal's manifest from an application's key of that name.
func hasManifest(ctx context.Context, db *persist.DB, class string) (bool, error) {
	found, err := db.Fetch(ctx, class, manifestKey)
	if err != nil {
		return false, err
	}
	var fields struct{ Format, Through, Erasures, Packs json.RawMessage }
	valid := json.Unmarshal(found[0].Data, &fields) == nil
	return valid && fields.Format != nil && fields.Through != nil && fields.Erasures != nil && fields.Packs != nil, nil
}

// isDeleted reports whether a key's newest version is a tombstone.
func isDeleted(ctx context.Context, db *persist.DB, class, key string) (bool, error) {
	for version, err := range db.History(ctx, class, key) {
		return version.Deleted(), err
	}
	return false, nil
}

// classFolder returns the path of a class's folder.
func classFolder(db *persist.DB, class string) string {
	return filepath.Dir(db.Path(persist.Version{Class: class, Key: manifestKey, Time: time.Unix(0, 0), Ext: codec.JSON}))
}
