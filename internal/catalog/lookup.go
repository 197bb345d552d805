package catalog

import (
	"context"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// read brings the catalog up to date and calls look under the read lock. It loads the folders that
// look reports missing, and repeats until there are none.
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

// inFolder is read for one folder. It may call look again, and only the last call counts.
func (c *Catalog) inFolder(ctx context.Context, view *View, id disk.Folder, look func(*folder)) error {
	return c.read(ctx, view, func() []disk.Folder {
		f := c.find(id)
		if !c.isFresh(f, view) {
			return []disk.Folder{id}
		}
		if look(f); f.damaged() {
			return []disk.Folder{id}
		}
		return nil
	})
}

// Found is a key's newest version, and its value if that is cached.
type Found struct {
	disk.Version
	value *cachedValue
}

// Lookup fills found with the newest version of each key, all from one snapshot.
func (c *Catalog) Lookup(ctx context.Context, view *View, keys []disk.Key, found []Found) error {
	onDisk := false
	err := c.eachFolder(ctx, view, keys, func(i int, f *folder, leaf string) {
		if e := f.entries[leaf]; e != nil {
			found[i] = Found{Version: e.of(keys[i]), value: c.valueOf(f, e)}
			return
		}
		found[i] = Found{Version: f.peek(leaf).newest(keys[i])}
		onDisk = onDisk || found[i].Live()
	})
	if onDisk && err == nil && c.values.limit > 0 {
		c.addSlots(found)
	}
	return err
}

// addSlots loads the entries of stored names, so that their values can be cached.
func (c *Catalog) addSlots(found []Found) {
	p := c.lockPaced(&c.mu)
	defer p.Unlock()
	for i, v := range found {
		if f := c.find(v.Folder()); f != nil && f.stored != nil && v.value == nil && v.Live() {
			f.evictLoaded()
			if e := f.entry(v.Leaf()); e.newest(v.Key) == v.Version {
				found[i].value = c.valueOf(f, e)
			}
		}
		p.step()
	}
}

// Load makes sure that the keys' folders are listed.
func (c *Catalog) Load(ctx context.Context, view *View, keys []disk.Key) error {
	return c.eachFolder(ctx, view, keys, func(int, *folder, string) {})
}

func (c *Catalog) eachFolder(ctx context.Context, view *View, keys []disk.Key, each func(i int, f *folder, leaf string)) error {
	return c.read(ctx, view, func() (missing []disk.Folder) {
		for i, k := range keys {
			id := k.Folder()
			if f := c.find(id); c.isFresh(f, view) {
				if each(i, f, k.Name[len(id.Prefix):]); !f.damaged() {
					continue
				}
			}
			if len(missing) == 0 || missing[len(missing)-1] != id {
				missing = append(missing, id)
			}
		}
		return missing
	})
}

// NewestInLog returns the newest version of each key, counting every log record up to tail. The caller
// holds the append lock, and has loaded the keys. If a folder has become stale since, the error is
// [ErrStale].
func (c *Catalog) NewestInLog(view *View, tail wal.Pos, keys []disk.Key) ([]disk.Version, error) {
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
		if !c.isFresh(f, view) {
			return nil, ErrStale
		}
		ahead := c.ahead.byKey[k]
		if newest[i] = f.peek(k.Leaf()).newest(k); len(ahead) > 0 && newest[i].Ext != "" && newest[i].Time >= ahead[len(ahead)-1].Time {
			c.dropMissingVersions(f, k.Leaf()) // see [Catalog.addVersion]
			newest[i] = f.peek(k.Leaf()).newest(k)
		}
		if f.damaged() {
			return nil, ErrStale
		}
		if len(ahead) > 0 && (newest[i].Ext == "" || ahead[len(ahead)-1].Time > newest[i].Time) {
			newest[i] = ahead[len(ahead)-1]
		}
	}
	return newest, nil
}

// Versions returns all versions of a key, oldest first. GC may have removed some.
func (c *Catalog) Versions(ctx context.Context, k disk.Key) (versions []disk.Version, err error) {
	err = c.inFolder(ctx, new(View), k.Folder(), func(f *folder) { versions = f.peek(k.Leaf()).versions(k) })
	return versions, err
}

// At returns the newest version of a key that is no later than t, and how many
// are newer. The version's Ext is empty if there is none.
func (c *Catalog) At(ctx context.Context, k disk.Key, t int64) (v disk.Version, newer int, err error) {
	err = c.inFolder(ctx, new(View), k.Folder(), func(f *folder) {
		v, newer = disk.Version{Key: k}, 0
		if e := f.peek(k.Leaf()); e != nil {
			v, newer = e.at(k, t)
		}
	})
	return v, newer, err
}

func (c *Catalog) valueOf(f *folder, e *entry) *cachedValue {
	v := e.value.Load()
	if v != nil && v.generation == f.generation && (v.expires == forever || v.expires >= c.now()) {
		return v
	}
	if c.values.limit <= 0 {
		return nil
	}
	v = &cachedValue{expires: forever, generation: f.generation, holdsEntry: f.stored != nil}
	if !f.watched {
		v.expires = c.now() + unwatchedTTL
	}
	e.value.Store(v)
	return v
}

// Uncache drops a key's cached value.
func (c *Catalog) Uncache(v disk.Version) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if f := c.find(v.Folder()); f != nil && f.entries[v.Leaf()] != nil {
		f.entries[v.Leaf()].value.Store(nil)
	}
}
