package backup

import (
	"context"
	"errors"
	"path/filepath"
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
	// whole says that the walk covers the store. It has old versions looked at too, and not only each key's newest.
	whole bool

	archive *archiveFile  // nil until something has changed
	present *manifest     // all that the walk has met
	removed List          // what the manifest has, and the store no longer does
	reading time.Duration // spent on the content of files
}

func (inc *increment) close() {
	inc.present.close()
	inc.removed.Close()
}

func (inc *increment) unchanged(name string, v disk.Version, newest bool) (bool, error) {
	old, known, err := inc.manifest.get(name)
	if known && (newest || inc.whole) {
		info, err := inc.store.Catalog.Stat(v) // opening it meets any error again
		known = err == nil && old.matches(info)
	}
	if !known {
		return false, err
	}
	return true, inc.present.set(name, old)
}

func (inc *increment) add(ctx context.Context, e entry) (disk.Checksum, error) {
	began := time.Now()
	defer func() { inc.reading += time.Since(began) }()
	file, same, err := inc.manifest.get(e.name)
	if same {
		same, err = sameAs(ctx, file, e)
	}
	if err != nil {
		return file.sum, err
	}
	if stamp := stampOf(e); !same {
		file = archived{modTime: e.modTime(), linkTo: e.linkTo, stamp: stamp}
		if err = inc.open(); err == nil {
			file.sum, err = inc.archive.add(ctx, e)
		}
	} else if file.stamp != stamp {
		file.stamp = stamp
		err = inc.manifest.set(e.name, file) // so that it is not read again, even if this round fails
	}
	if err != nil {
		return file.sum, err
	}
	return file.sum, inc.present.set(e.name, file)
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

// findRemoved looks for the files in the manifest that the walk has not met. A walk of some keys can
// have replaced only their versions, and any foreign file in whose place one of those has its folder.
func (inc *increment) findRemoved(changed [][]disk.Version) error {
	if inc.whole {
		return inc.manifest.each(inc.removeUnlessPresent)
	}
	keys := make([]disk.Key, len(changed))
	for i, versions := range changed {
		keys[i] = versions[0].Key
	}
	if err := inc.manifest.eachOfKeys(keys, inc.removeUnlessPresent); err != nil {
		return err
	}
	return inc.present.each(func(name string, _ archived) error {
		for folder := filepath.Dir(name); folder != "."; folder = filepath.Dir(folder) {
			file, known, err := inc.manifest.get(folder)
			if known {
				err = inc.removeUnlessPresent(folder, file)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (inc *increment) removeUnlessPresent(name string, file archived) error {
	if _, present, err := inc.present.get(name); present || err != nil {
		return err
	}
	return inc.removed.put(name, file.sum)
}
