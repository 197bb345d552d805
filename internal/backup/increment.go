package backup

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
)

// increment is the sink that passes on to an archive only what a manifest lacks. With an empty
// manifest, that makes a base.
type increment struct {
	store    *store.Store
	manifest *manifest
	create   func() (*archiveFile, error)
	// statAll has old versions looked at too, and not only each key's newest.
	statAll bool

	archive *archiveFile        // nil until something has changed
	present map[string]bool     // all that the walk has met
	added   map[string]archived // to the archive
	reading time.Duration       // spent on the content of files
}

func (inc *increment) unchanged(name string, v disk.Version, newest bool) bool {
	old, known := inc.manifest.files[name]
	if known && (newest || inc.statAll) {
		info, err := inc.store.Catalog.Stat(v) // opening it meets any error again
		known = err == nil && old.matches(info)
	}
	if known {
		inc.present[name] = true
	}
	return known
}

func (inc *increment) add(ctx context.Context, e entry) (disk.Checksum, error) {
	began := time.Now()
	defer func() { inc.reading += time.Since(began) }()
	inc.present[e.name] = true
	now := archived{modTime: e.modTime(), linkTo: e.linkTo, stamp: stampOf(e)}
	if old, known := inc.manifest.files[e.name]; known {
		if same, err := sameAs(ctx, old, e); same || err != nil {
			if same {
				old.stamp = now.stamp
				inc.manifest.files[e.name] = old
			}
			return old.sum, err
		}
	}
	err := inc.open()
	if err == nil {
		now.sum, err = inc.archive.add(ctx, e)
	}
	inc.added[e.name] = now
	return now.sum, err
}

// sameAs compares the content, unless the file is the very one that was archived. A restored store
// may give another value the same name, size and time.
func sameAs(ctx context.Context, old archived, e entry) (bool, error) {
	switch {
	case e.linkTo != "" || old.linkTo != "":
		return e.linkTo == old.linkTo, nil
	case old.sum.Size != e.info.Size || old.modTime != e.modTime() && !isSettings(e.name):
		return false, nil
	case old.matches(e.info):
		return true, nil
	}
	sum, err := disk.ReadChecksum(ctx, e.file, e.info.Size)
	if errors.Is(err, disk.ErrChecksum) {
		return true, nil // the file has rotted since, and the backup has what it held
	}
	return err == nil && sum == old.sum, err
}

func (inc *increment) open() (err error) {
	if inc.archive == nil {
		inc.archive, err = inc.create()
	}
	return err
}

// removed returns those of some files in the manifest that the walk has not met.
func (inc *increment) removed(names iter.Seq[string]) checksums {
	removed := checksums{}
	for name := range names {
		if !inc.present[name] {
			removed[name] = inc.manifest.files[name].sum
		}
	}
	return removed
}
