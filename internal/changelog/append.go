package changelog

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Tests make these smaller.
var (
	segmentSize       = 512 << 10 // a segment of this size gets no more blocks
	maxSize     int64 = 64 << 20  // of all segments but the newest
)

// Append adds the batches of the generation after the retired ones, durably, in place of
// those of any earlier attempt. On a full disk it gives up the oldest segments.
func (l Log) Append(batches []Batch) error {
	firsts, others, err := l.list()
	if err != nil {
		return err
	}
	var tail segment
	if len(firsts) > 0 {
		if tail, _, err = l.load(firsts[len(firsts)-1]); err != nil {
			return err
		}
	}
	b := block{history: l.History, gen: l.Retired + 1, before: StartOf(l.Retired + 1), body: encodeBatches(batches)}
	if tail.reaches(l.Retired) {
		b.before = tail.last().end
	} else { // no cursor can get across the gap
		others, firsts, tail = append(others, l.paths(firsts)...), nil, nil
	}
	b.end = b.before
	if len(batches) > 0 {
		b.end = batches[len(batches)-1].Mark
	}
	if err := l.remove(others); err != nil {
		return err
	}

	first, offset, older := b.gen, 0, firsts
	if size := tail.size(); size > 0 && size < segmentSize {
		first, offset, older = tail[0].gen, size, firsts[:len(firsts)-1]
	} else if older, err = l.trim(older); err != nil {
		return err
	}
	for data := b.appendTo(nil); ; older = older[1:] {
		err := l.write(first, int64(offset), data)
		if err == nil || !vfs.IsFull(err) || len(older) == 0 {
			return err
		}
		if err := l.remove(l.paths(older[:1])); err != nil {
			return err
		}
	}
}

// write makes data the end of a segment's file.
func (l Log) write(first uint32, offset int64, data []byte) error {
	d := l.Dir
	if offset == 0 {
		if err := vfs.Ignore(d.FS.Mkdir(l.folder(), d.Perm), fs.ErrExist); err != nil {
			return err
		}
		if err := vfs.Touch(d.FS, l.path(first), d.Perm); err != nil {
			return err
		}
	}
	f, err := d.FS.OpenRW(l.path(first))
	if err != nil {
		return err
	}
	err = f.Truncate(offset)
	if err == nil {
		_, err = f.WriteAt(data, offset)
	}
	if err == nil {
		err = f.SyncData()
	}
	if err := errors.Join(err, f.Close()); err != nil || offset > 0 {
		return err
	}
	if err := d.FS.SyncDir(l.folder()); err != nil {
		return err
	}
	return d.FS.SyncDir(d.MetaPath())
}

// trim removes the oldest segments that are over the limit, and returns the rest.
func (l Log) trim(firsts []uint32) ([]uint32, error) {
	var size int64
	for i, first := range slices.Backward(firsts) {
		info, err := l.Dir.FS.Lstat(l.path(first))
		if err != nil {
			return nil, err
		}
		size += info.Size
		if size > maxSize {
			return firsts[i+1:], l.remove(l.paths(firsts[:i+1]))
		}
	}
	return firsts, nil
}

func (l Log) paths(firsts []uint32) (paths []string) {
	for _, first := range firsts {
		paths = append(paths, l.path(first))
	}
	return paths
}

func (l Log) remove(paths []string) error {
	for _, path := range paths {
		if err := vfs.Ignore(l.Dir.FS.Remove(path), fs.ErrNotExist); err != nil {
			return err
		}
	}
	return nil
}

// Discard removes every segment, which makes all cursors too old.
func (l Log) Discard() error {
	firsts, others, err := l.list()
	return errors.Join(err, l.remove(append(others, l.paths(firsts)...)))
}
