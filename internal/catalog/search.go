package catalog

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/disk"
)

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
		subfolder, filled := "", len(page)
		err := c.inOrder(ctx, view, id, r.order(), func(f *folder) {
			subfolder, page = "", page[:filled]
			f.scan(r.order(), bound, func(e *entry) bool {
				switch k := id.Key(e.name); {
				case r.endsAt(k.Name, e.subfolder()):
					return false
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

// inOrder is inFolder for a folder whose names are sorted.
func (c *Catalog) inOrder(ctx context.Context, view *View, id disk.Folder, o order, look func(*folder)) error {
	for {
		var unsorted *folder
		err := c.inFolder(ctx, view, id, func(f *folder) {
			if f.ordered(o) {
				look(f)
			} else {
				unsorted = f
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
