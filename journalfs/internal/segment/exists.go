package segment

import (
	"context"
	"encoding/json"
	"path/filepath"
	"time"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/persist"
)

// HoldsJournal reports whether a class has files that only a journal writes.
func HoldsJournal(ctx context.Context, db *persist.DB, class string) (bool, error) {
	retention, err := db.Retention(class)
	if err != nil || len(class) > MaxClass {
		return false, err
	}
	for version, err := range db.History(ctx, class, ManifestKey) {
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
	for _, folder := range []string{PacksFolder, RecentFolder} {
		for version, err := range db.Search(ctx, persist.Query{Class: class, Prefix: folder + "000"}) {
			if err != nil || version.Ext == LinesExt && EntriesKey.MatchString(version.Key) {
				return err == nil, err
			}
		}
	}
	return false, nil
}

// hasManifest tells a journal's manifest from an application's key of that name.
func hasManifest(ctx context.Context, db *persist.DB, class string) (bool, error) {
	found, err := db.Fetch(ctx, class, ManifestKey)
	if err != nil {
		return false, err
	}
	return IsManifest(found[0].Data), nil
}

// IsManifest reports whether some JSON has the fields of a manifest.
func IsManifest(data []byte) bool {
	var fields struct{ Format, Through, Erasures, Packs json.RawMessage }
	valid := json.Unmarshal(data, &fields) == nil
	return valid && fields.Format != nil && fields.Through != nil && fields.Erasures != nil && fields.Packs != nil
}

// ClassFolder returns the path of a class's folder.
func ClassFolder(db *persist.DB, class string) string {
	return filepath.Dir(db.Path(persist.Version{Class: class, Key: ManifestKey, Time: time.Unix(0, 0), Ext: codec.JSON}))
}
