package changelog

import (
	"io/fs"
	"slices"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Erase durably removes every change to some keys. The last of them in each class becomes
// a change of the kind [Purged]. Cursors stay valid, unless the disk is too full to rewrite a
// segment.
func (l Log) Erase(purged func(disk.Key) bool) error {
	firsts, others, err := l.list()
	if err != nil {
		return err
	}
	if err := l.remove(others); err != nil {
		return err
	}
	e := erasure{purged, map[string]Mark{}}
	var affected []uint32
	for _, first := range firsts {
		s, fileSize, err := l.load(first)
		if err != nil {
			return err
		}
		// What cannot be parsed may hold any name.
		if e.find(s) || s.size() < fileSize {
			affected = append(affected, first)
		}
	}
	// Oldest first, so that a reader who has seen a key's value also sees that it is gone.
	for _, first := range affected {
		s, _, err := l.load(first)
		if err == nil {
			err = vfs.ReplaceFile(l.Dir.FS, l.path(first), e.rewrite(s), l.Dir.Perm)
		}
		if err != nil && vfs.IsFull(err) {
			err = l.remove(l.paths(firsts[:slices.Index(firsts, first)+1]))
		}
		if err != nil {
			return err
		}
	}
	return vfs.Ignore(l.Dir.FS.SyncDir(l.folder()), fs.ErrNotExist)
}

type erasure struct {
	purged func(disk.Key) bool
	last   map[string]Mark // of the last batch with a purged key, by class
}

func (e erasure) covers(c Change) bool { return c.Kind != Purged && e.purged(c.Key) }

// find reports whether a segment may name a purged key.
func (e erasure) find(s segment) (found bool) {
	for _, b := range s {
		batches, ok := decodeBatches(b.body)
		found = found || !ok
		for _, batch := range batches {
			for _, c := range batch.Changes {
				if e.covers(c) {
					e.last[c.Class], found = batch.Mark, true
				}
			}
		}
	}
	return found
}

// rewrite returns a segment's file without the purged keys.
func (e erasure) rewrite(s segment) (file []byte) {
	for _, b := range s {
		batches, ok := decodeBatches(b.body)
		if !ok {
			break
		}
		for i, batch := range batches {
			var kept []Change
			for _, c := range batch.Changes {
				if !e.covers(c) {
					kept = append(kept, c)
				} else if e.last[c.Class] == batch.Mark {
					delete(e.last, c.Class)
					kept = append(kept, Change{Version: disk.Version{Key: disk.Key{Class: c.Class}}, Kind: Purged})
				}
			}
			batches[i].Changes = kept
		}
		b.body = encodeBatches(batches)
		file = b.appendTo(file)
	}
	return file
}
