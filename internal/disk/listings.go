package disk

import (
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"strings"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// ListingsFolder lies in the [MetaFolder], and holds the stored listings of large folders.
const ListingsFolder = "listings"

// ListingPath is the path of a folder's stored listing. It gives away no name.
type ListingPath string

// Listing returns where a folder's listing is stored.
func (d *Dir) Listing(f Folder) ListingPath {
	sum := sha256.Sum256([]byte(f.Class + "/" + f.Prefix))
	return ListingPath(vfs.Join(d.Meta(ListingsFolder), hex.EncodeToString(sum[:16])))
}

// Temp returns the path under which the listing is made.
func (p ListingPath) Temp() string { return string(p) + ".new" }

// Lock returns the path of the file that the listing's one writer locks.
func (p ListingPath) Lock() string { return string(p) + ".lock" }

// Listings returns the paths of the listings that may exist. One whose file is being renamed is
// found by its lock file.
func (d *Dir) Listings() (map[ListingPath]struct{}, error) {
	paths := map[ListingPath]struct{}{}
	err := d.FS.List(d.Meta(ListingsFolder), func(name string, kind vfs.Kind) {
		if stem, _, _ := strings.Cut(name, "."); kind == vfs.Regular && stem != "" {
			paths[ListingPath(vfs.Join(d.Meta(ListingsFolder), stem))] = struct{}{}
		}
	})
	return paths, vfs.Ignore(err, fs.ErrNotExist)
}

// RemoveListing removes a listing, also if it is just being made.
func (d *Dir) RemoveListing(p ListingPath) error {
	// In this order, or a rename could come between the two.
	if err := vfs.Ignore(d.FS.Remove(p.Temp()), fs.ErrNotExist); err != nil {
		return err
	}
	return vfs.Ignore(d.FS.Remove(string(p)), fs.ErrNotExist)
}

// RemoveListings removes every listing. Those that are stored from now on show the folders as they
// are now, or later.
func (d *Dir) RemoveListings() error {
	paths, err := d.Listings()
	for p := range paths {
		if err == nil {
			err = d.RemoveListing(p)
		}
	}
	return err
}

// PurgeListings is [Dir.RemoveListings], durably. Any listing may hold a purged key, since a person
// may have moved its folder.
func (d *Dir) PurgeListings() error {
	if err := d.RemoveListings(); err != nil {
		return err
	}
	return vfs.Ignore(d.FS.SyncDir(d.Meta(ListingsFolder)), fs.ErrNotExist)
}
