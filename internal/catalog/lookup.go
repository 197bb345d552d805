package catalog

import (
	"context"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// A View decides which folders are fresh enough for one operation. It judges
// them all by the time that it first asked, so that loading the last cannot
// outdate the first for ever. The zero View is ready to use.
type View struct{ since moment }

func (c *Catalog) usable(f *folder, view *View) bool {
	if f == nil || f.until == 0 || f.until == forever {
		return f != nil && f.until == forever
	}
	if view.since == 0 {
		view.since = c.now()
	}
	return f.until >= view.since
}

// read calls look under the lock, with the catalog up to date, until look has
// found every folder that it needs.
func (c *Catalog) read(ctx context.Context, view *View, look func() (missing []disk.Folder)) error {
	for {
		if err := c.Follow(); err != nil {
			return err
		}
		c.mu.RLock()
		missing := look()
		c.mu.RUnlock()
		if len(missing) == 0 {
			return nil
		}
		for _, id := range missing {
			if err := c.load(ctx, id, view); err != nil {
				return err
			}
		}
	}
}

// inFolder is read for one folder.
func (c *Catalog) inFolder(ctx context.Context, view *View, id disk.Folder, look func(*folder)) error {
	return c.read(ctx, view, func() []disk.Folder {
		f := c.find(id)
		if !c.usable(f, view) {
			return []disk.Folder{id}
		}
		look(f)
		return nil
	})
}

// Found is a key's newest version, and its value if that is cached.
type Found struct {
	disk.Version
	value *value
}

// Lookup fills found with the newest version of each key, all at one moment.
func (c *Catalog) Lookup(ctx context.Context, view *View, keys []disk.Key, found []Found) error {
	return c.eachEntry(ctx, view, keys, func(i int, f *folder, e *entry) {
		found[i] = Found{Version: disk.Version{Key: keys[i]}}
		if e != nil {
			found[i] = Found{Version: e.of(keys[i]), value: c.valueOf(f, e)}
		}
	})
}

// Load makes sure that the keys' folders are listed.
func (c *Catalog) Load(ctx context.Context, view *View, keys []disk.Key) error {
	return c.eachEntry(ctx, view, keys, func(int, *folder, *entry) {})
}

func (c *Catalog) eachEntry(ctx context.Context, view *View, keys []disk.Key, each func(int, *folder, *entry)) error {
	return c.read(ctx, view, func() (missing []disk.Folder) {
		for i, k := range keys {
			id := k.Folder()
			if f := c.find(id); c.usable(f, view) {
				each(i, f, f.entries[k.Name[len(id.Prefix):]])
			} else if len(missing) == 0 || missing[len(missing)-1] != id {
				missing = append(missing, id)
			}
		}
		return missing
	})
}

// Logged returns the newest version of each key, counting all that is in the
// log up to tail. The caller holds the append lock, and has loaded the keys; if
// that has not lasted, the error is [ErrStale].
func (c *Catalog) Logged(view *View, tail wal.Pos, keys []disk.Key) ([]disk.Version, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.advance(); err != nil {
		return nil, err
	}
	if err := c.readAhead(tail); err != nil {
		return nil, err
	}
	newest := make([]disk.Version, len(keys))
	for i, k := range keys {
		f := c.find(k.Folder())
		if !c.usable(f, view) {
			return nil, ErrStale
		}
		newest[i].Key = k
		if e := f.entries[k.Leaf()]; e != nil {
			newest[i] = e.of(k)
		}
		if ahead := c.ahead.byKey[k]; len(ahead) > 0 && (newest[i].Ext == "" || ahead[len(ahead)-1].Time > newest[i].Time) {
			newest[i] = ahead[len(ahead)-1]
		}
	}
	return newest, nil
}

// Versions returns all versions of a key, oldest first. GC may have removed some.
func (c *Catalog) Versions(ctx context.Context, k disk.Key) (versions []disk.Version, err error) {
	err = c.inFolder(ctx, new(View), k.Folder(), func(f *folder) { versions = f.entries[k.Leaf()].versions(k) })
	return versions, err
}

// At returns the newest version of a key that is no later than t, and how many
// are newer. The version's Ext is empty if there is none.
func (c *Catalog) At(ctx context.Context, k disk.Key, t int64) (v disk.Version, newer int, err error) {
	v.Key = k
	err = c.inFolder(ctx, new(View), k.Folder(), func(f *folder) {
		if e := f.entries[k.Leaf()]; e != nil {
			v, newer = e.at(k, t)
		}
	})
	return v, newer, err
}
