package mishaps

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

const listingsDir = storeDir + "/" + disk.MetaFolder + "/" + disk.ListingsFolder

// spoilListing harms a stored listing, perhaps one that is in use. That must change no answer.
func (w *world) spoilListing() {
	files := slices.DeleteFunc(w.filesBelow(listingsDir), func(name string) bool { return strings.HasSuffix(name, ".lock") })
	if len(files) == 0 {
		return
	}
	w.freeDisk()
	name, harm := pick(w, files...), pick(w, "rots", "is cut short", "is overwritten by another", "is removed", "is removed with all others")
	w.logf("the listing %s %s", path.Base(name), harm)
	content := []byte(w.readFile(name))
	switch harm {
	case "rots":
		if at := pick(w, w.rng.IntN(52), 4096+w.rng.IntN(64), len(content)-1); at >= 0 && at < len(content) {
			content[at] ^= 1
		}
	case "is cut short":
		content = content[:w.rng.IntN(len(content)+1)]
	case "is overwritten by another":
		content = []byte(w.readFile(pick(w, files...)))
	case "is removed":
		w.must(w.shell.Remove(w.shell.Path(name)))
		return
	default:
		w.must(vfs.RemoveTree(w.shell, w.shell.Path(listingsDir)))
		return
	}
	w.writeFile(name, string(content), w.now())
	c, key := w.usedKey()
	w.verifyKey(w.anyProcess(), c, key)
}

// requireUnlisted checks that the listing of a purged key's folder does not name it.
func (w *world) requireUnlisted(c *class, key string) {
	k := disk.Key{Class: c.name, Name: key}
	data, err := vfs.ReadFile(w.shell, string(disk.At(w.shell.Path(storeDir)).Listing(k.Folder())))
	w.require(err == nil || errors.Is(err, fs.ErrNotExist), "read a listing: %v", err)
	// A name is followed by a zero byte and a time, whose first byte is at least 0x80 from 1970 on.
	for rest, found := string(data[min(len(data), 4096):]), true; found; {
		_, rest, found = strings.Cut(rest, k.Leaf()+"\x00")
		w.require(!found || len(rest) < 11 || rest[0] < 0x80 || !strings.HasPrefix(rest[8:], "txt"), "a listing still names %s/%s", c.name, key)
	}
}
