package store

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/diskmap"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/keys"
)

// Listing is the versions that existed at one moment, in bounded memory. It is for a job that reads
// many keys once, all of which the catalog would keep on the heap.
type Listing struct {
	Pos   wal.Pos // it has the versions that were logged up to here
	Added int     // at least the number of versions

	versions *diskmap.Map
	ahead    map[disk.Version]bool // logged after that moment, although they may have had files
}

// List lists the keys of a class that start with a prefix, or the whole store if the class is empty.
// Like the catalog, it reads the folders and corrects them from the log. The caller closes the result.
//
// If other is not nil, it is called with the entries of those folders that are neither versions nor
// subfolders, perhaps more than once.
func (s *Store) List(ctx context.Context, class, prefix string, other func(disk.Folder, disk.Entry) error) (*Listing, error) {
	for {
		from, to, err := s.Log.UnretiredRange()
		if err != nil {
			return nil, err
		}
		l := &lister{Listing: Listing{Pos: to, versions: new(diskmap.Map), ahead: map[disk.Version]bool{}}, store: s, class: class, prefix: prefix, other: other}
		err = l.run(ctx, from)
		if err == nil {
			return &l.Listing, nil
		}
		l.Close()
		// Start again if the log has moved on, and has reused records before they were read.
		if newFrom, newTo, _ := s.Log.UnretiredRange(); !errors.Is(err, wal.ErrUnreadable) || newFrom == from && newTo == to {
			return nil, err
		}
	}
}

// Settled returns a time that every later commit will be dated after, unless the clock is corrected.
func (s *Store) Settled() int64 { return max(s.Log.LastTime(), s.Now()-1) }

// Close frees the listing.
func (l *Listing) Close() { l.versions.Close() }

// EachKey calls visit with each key's versions, oldest first, in byte order of class and key.
// The slice is valid only during the call.
func (l *Listing) EachKey(visit func([]disk.Version) error) error {
	var versions []disk.Version
	err := l.versions.Each(func(encoded, _ string) (err error) {
		v := DecodeVersion(encoded)
		if len(versions) > 0 && versions[0].Key != v.Key {
			err = visit(versions)
			versions = versions[:0]
		}
		if !l.ahead[v] {
			versions = append(versions, v)
		}
		return err
	})
	if err != nil || len(versions) == 0 {
		return err
	}
	return visit(versions)
}

// EncodeVersion returns a string that sorts as the version does. No class or key has a zero byte.
func EncodeVersion(v disk.Version) string {
	encoded := append(make([]byte, 0, 128), v.Class...)
	encoded = append(append(append(encoded, 0), v.Name...), 0)
	encoded = append(binary.BigEndian.AppendUint64(encoded, uint64(v.Time)^1<<63), v.Ext...)
	if v.TTL != 0 {
		encoded = binary.BigEndian.AppendUint64(append(encoded, 0), uint64(v.TTL))
	}
	return string(encoded)
}

// DecodeVersion is the inverse of [EncodeVersion].
func DecodeVersion(encoded string) (v disk.Version) {
	v.Class, encoded, _ = strings.Cut(encoded, "\x00")
	v.Name, encoded, _ = strings.Cut(encoded, "\x00")
	v.Time = int64(binary.BigEndian.Uint64([]byte(encoded[:8])) ^ 1<<63)
	v.Ext, encoded, _ = strings.Cut(encoded[8:], "\x00")
	if encoded != "" {
		v.TTL = time.Duration(binary.BigEndian.Uint64([]byte(encoded)))
	}
	return v
}

// lister makes a listing.
type lister struct {
	Listing
	store         *Store
	class, prefix string
	other         func(disk.Folder, disk.Entry) error
}

func (l *lister) run(ctx context.Context, unretired wal.Pos) error {
	log := l.store.Log
	removals := log.TombstoneRemovals()
	// The files of writes that are not retired may be missing from the folders.
	for v := range log.Unretired() {
		if err := l.add(v); err != nil {
			return err
		}
	}
	made, _ := log.Made()
	if err := l.eachLogged(unretired, l.Pos, l.addIfThere); err != nil {
		return err
	}
	// A round may have skipped a deferred value that has been added, and its tombstone before that was.
	if now, _ := log.Made(); now != made {
		if err := l.dropMissing(ctx); err != nil {
			return err
		}
	}
	if err := l.scan(ctx); err != nil {
		return err
	}
	// If GC has removed a tombstone meanwhile, the scan may have seen the old value but not its tombstone.
	if log.TombstoneRemovals() != removals {
		if err := l.dropMissing(ctx); err != nil {
			return err
		}
	}
	// This fixes the moment. The scan may have seen files of later writes, and only some of a batch.
	if err := l.follow(ctx); err != nil {
		return err
	}
	flushed, err := log.Flushed()
	if err != nil {
		return err
	}
	return l.eachLogged(l.Pos, flushed, func(v disk.Version) error {
		l.ahead[v] = true
		return nil
	})
}

func (l *lister) covers(k disk.Key) bool {
	return l.class == "" || k.Class == l.class && strings.HasPrefix(k.Name, l.prefix)
}

func (l *lister) add(v disk.Version) error {
	if !l.covers(v.Key) {
		return nil
	}
	l.Added++
	return l.versions.Put(EncodeVersion(v), "")
}

// addIfThere leaves any error but absence to whoever reads the version.
func (l *lister) addIfThere(v disk.Version) error {
	if _, unretired := l.store.Log.Unretired()[v]; !unretired {
		if _, err := l.store.Catalog.Stat(v); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
	}
	return l.add(v)
}

func (l *lister) eachLogged(from, to wal.Pos, visit func(disk.Version) error) error {
	return l.store.Log.Read(from, to, func(r wal.Record) (err error) {
		for i := 0; i < len(r.Ops) && err == nil; i++ {
			if l.covers(r.Ops[i].Key) {
				err = visit(r.Ops[i].Version)
			}
		}
		return err
	})
}

// follow adds the versions that have been logged since its last call, which a scan may miss.
func (l *lister) follow(ctx context.Context) error {
	applied, err := l.store.Log.Applied()
	if err := cmp.Or(err, ctx.Err()); err != nil || applied == l.Pos {
		return err
	}
	from := l.Pos
	l.Pos = applied
	return l.eachLogged(from, applied, l.add)
}

func (l *lister) scan(ctx context.Context) error {
	d := l.store.Dir
	top := disk.Folder{Class: l.class}
	top.Prefix, _ = keys.Split(l.prefix)
	if valid, err := keys.Validate(top.Prefix); top.Prefix != "" && (err != nil || valid != top.Prefix) {
		return nil //nolint:nilerr // no key has that prefix
	}
	if err := l.findFolder(top); err != nil {
		return ignoreNoFolder(err)
	}
	return d.Scan(top, func(f disk.Folder, e disk.Entry) error {
		switch err := l.follow(ctx); {
		case err != nil:
			return err
		case e.Role == disk.VersionFile:
			return l.add(e.Version(f))
		case e.Role == disk.Subfolder && f.Class == "":
			_, err := d.StatFolder(f.Child(e.Segment)) // a class whose disk is away is not empty
			return ignoreNoFolder(err)
		case e.Role == disk.Subfolder && !l.covers(f.Key(e.Segment)):
			return fs.SkipDir
		case e.Role != disk.Subfolder && l.other != nil:
			return l.other(f, e)
		}
		return nil
	})
}

// findFolder fails unless a folder and all above it are the store's own.
func (l *lister) findFolder(f disk.Folder) error {
	if f.Class != "" {
		parent, _ := f.Parent()
		if err := l.findFolder(parent); err != nil {
			return err
		}
	}
	_, err := l.store.Dir.StatFolder(f)
	return err
}

func ignoreNoFolder(err error) error {
	return vfs.Ignore(vfs.Ignore(err, fs.ErrNotExist), disk.ErrTaken)
}

// dropMissing drops the values whose files have gone.
func (l *lister) dropMissing(ctx context.Context) error {
	listed := l.versions
	defer listed.Close()
	l.versions = new(diskmap.Map)
	return listed.Each(func(encoded, _ string) error {
		if err := l.follow(ctx); err != nil {
			return err
		}
		v := DecodeVersion(encoded)
		if v.Live() {
			return l.addIfThere(v)
		}
		return l.add(v)
	})
}

// SearchOnce is [Store.Search] of one class, in no order, for a job that reads each match once. Unless
// the query has a time or a limit, it keeps no key in memory.
func (s *Store) SearchOnce(ctx context.Context, q Query, visit func(disk.Version) error) error {
	if !q.At.IsZero() || q.Limit != 0 {
		var visitErr error
		err := s.Search(ctx, q, false, func(v disk.Version) bool {
			visitErr = visit(v)
			return visitErr == nil
		})
		return cmp.Or(visitErr, err)
	}
	if err := q.check(); err != nil {
		return err
	}
	return s.WhileOpenCancelable(ctx, func(ctx context.Context) error {
		for r := range q.ranges([]string{q.Class}) {
			policy, err := s.Settings.Of(r.Class)
			if err != nil {
				return err
			}
			listing, err := s.List(ctx, r.Class, r.Prefix, nil)
			if err != nil {
				return err
			}
			err = listing.EachKey(func(versions []disk.Version) error {
				if v := versions[len(versions)-1]; r.Holds(v.Name) && q.matches(v.Name) && policy.Live(v, s.Now) {
					return cmp.Or(visit(v), ctx.Err())
				}
				return nil
			})
			listing.Close()
			if err != nil {
				return err
			}
		}
		return nil
	})
}
