package catalog

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/keys"
)

// Range is some of a class's keys.
type Range struct {
	Class, Prefix string
	After         string // only keys that come after this one, if it is set
	Reverse       bool
	Deleted       bool // include keys whose newest version is a tombstone
	Shallow       bool // give subfolders as names that end in a slash, not their keys
}

func (r Range) holds(k disk.Key) bool {
	return (r.Class == "" || k.Class == r.Class) && strings.HasPrefix(k.Name, r.Prefix)
}

// reaches reports whether a walk of the range visits a folder.
func (r Range) reaches(id disk.Folder) bool {
	top, _ := keys.Split(r.Prefix)
	return r.Class == "" || id.Class == r.Class && (id.Prefix == top || strings.HasPrefix(id.Prefix, r.Prefix))
}

func (r Range) order() order {
	if r.Deleted {
		return everyName
	}
	return liveNames
}

// start returns the one folder that holds the whole range, and what its names
// must begin with. It fails if no valid key has the prefix.
func (r Range) start() (id disk.Folder, leafPrefix string, ok bool) {
	prefix, leafPrefix := keys.Split(r.Prefix)
	if prefix != "" {
		if valid, err := keys.Validate(prefix); err != nil || valid != prefix {
			return disk.Folder{}, "", false
		}
	}
	return disk.Folder{Class: r.Class, Prefix: prefix}, leafPrefix, true
}

// Page appends the newest versions of the range's first keys to page, in order,
// until that is at its capacity.
func (c *Catalog) Page(ctx context.Context, r Range, page []disk.Version) ([]disk.Version, error) {
	id, leafPrefix, ok := r.start()
	if !ok {
		return page, nil
	}
	return c.page(ctx, new(View), r, id, leafPrefix, page)
}

func (c *Catalog) page(ctx context.Context, view *View, r Range, id disk.Folder, leafPrefix string, page []disk.Version) ([]disk.Version, error) {
	from, inside := strings.CutPrefix(r.After, id.Prefix)
	inside = inside && r.After != ""
	if !inside && r.After != "" && (r.After > id.Prefix) != r.Reverse {
		return page, nil
	}
	// A subfolder that holds After may also hold keys that come after it.
	bound := cursor{prefix: leafPrefix, reverse: r.Reverse, set: inside, from: from}
	if slash := strings.IndexByte(from, '/'); slash >= 0 {
		bound.from, bound.inclusive = from[:slash+1], !r.Shallow
	}
	for len(page) < cap(page) {
		subfolder := ""
		err := c.inOrder(ctx, view, id, r.order(), func(names *btree.BTreeG[*entry]) {
			bound.scan(names, func(e *entry) bool {
				switch k := id.Key(e.name); {
				case !e.subfolder():
					page = append(page, e.of(k))
				case r.Shallow:
					page = append(page, disk.Version{Key: k})
				default:
					subfolder = e.name
				}
				return subfolder == "" && len(page) < cap(page)
			})
		})
		if err != nil || subfolder == "" {
			return page, err
		}
		if page, err = c.page(ctx, view, r, id.Child(subfolder[:len(subfolder)-1]), "", page); err != nil {
			return page, err
		}
		bound.set, bound.from, bound.inclusive = true, subfolder, false
	}
	return page, nil
}

// cursor is a place among the names in a folder that have a prefix.
type cursor struct {
	prefix, from            string
	reverse, set, inclusive bool
}

func (b cursor) scan(names *btree.BTreeG[*entry], each func(*entry) bool) {
	pivot, walk := b.prefix, names.Ascend
	if b.reverse {
		pivot, walk = b.prefix+"\xff", names.Descend // no UTF-8 has that byte
	}
	if b.set && (b.from >= pivot) != b.reverse {
		pivot = b.from
	}
	walk(&entry{name: pivot}, func(e *entry) bool {
		return b.set && !b.inclusive && e.name == b.from || strings.HasPrefix(e.name, b.prefix) && each(e)
	})
}

// inOrder is inFolder for a folder whose names are sorted.
func (c *Catalog) inOrder(ctx context.Context, view *View, id disk.Folder, o order, look func(*btree.BTreeG[*entry])) error {
	for {
		var unsorted *folder
		err := c.inFolder(ctx, view, id, func(f *folder) {
			if f.sorted[o] == nil {
				unsorted = f
			} else {
				look(f.sorted[o])
			}
		})
		if err != nil || unsorted == nil {
			return err
		}
		if err := c.sort(ctx, unsorted, o); err != nil {
			return err
		}
	}
}

// Classes returns the classes that have a folder, in order.
func (c *Catalog) Classes(ctx context.Context) (classes []string, err error) {
	err = c.inFolder(ctx, new(View), disk.Folder{}, func(f *folder) {
		classes = slices.Collect(maps.Keys(f.subfolders))
	})
	slices.Sort(classes)
	return classes, err
}
