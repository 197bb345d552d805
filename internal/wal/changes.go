package wal

import (
	"crypto/sha256"
	"errors"
	"hash/crc32"
	"slices"
	"syscall"

	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/disk"
)

// Changes returns what a record does to keys, in order.
func (r Record) Changes() []changelog.Change {
	changes := make([]changelog.Change, len(r.Ops), len(r.Ops)+len(r.Notes))
	var tombstones map[disk.Key]int
	if len(r.Notes) > 0 {
		tombstones = map[disk.Key]int{}
	}
	for i, op := range r.Ops {
		changes[i].Version = op.Version
		if tombstones != nil && op.Tombstone() {
			tombstones[op.Key] = i
		}
	}
	for _, note := range r.Notes {
		switch i, hasTombstone := tombstones[note.Key]; {
		case note.Kind == NoteByHand:
			changes = append(changes, changelog.Change{Version: note.Version, Kind: changelog.Noted, Edited: note.Edited})
		case note.Kind == NoteExpired && hasTombstone:
			changes[i].Expired = true
		default:
			changes = append(changes, changelog.Removal(note.Version, note.Kind == NoteExpired))
		}
	}
	return changes
}

// batches collects records as the change log holds them.
type batches []changelog.Batch

func (b *batches) add(r Record) {
	if changes := r.Changes(); len(changes) > 0 {
		*b = append(*b, changelog.Batch{Mark: changelog.Mark{Pos: uint64(r.End), Sum: identity(r, changes)}, Changes: changes})
	}
}

// identity tells a record from another that a restored store puts in its place, even if
// the clock gives both the same time.
func identity(r Record, changes []changelog.Change) (sum uint32) {
	var buf []byte
	for _, c := range changes {
		buf = slices.Grow(buf[:0], 16+len(c.Class)+len(c.Name)+len(c.Ext))
		buf = le.AppendUint64(le.AppendUint64(buf, uint64(c.Time)), uint64(c.Edited))
		sum = crc32.Update(sum, castagnoli, append(append(append(buf, c.Class...), c.Name...), c.Ext...))
	}
	for _, op := range r.Ops {
		sum = crc32.Update(sum, castagnoli, op.Data)
		sum = crc32.Update(sum, castagnoli, append(buf[:0], op.Temp...))
	}
	return sum
}

// changeLog returns the change log that goes with a commit log.
func (l *Log) changeLog(salt uint64, retired uint32) changelog.Log {
	return changelog.Log{Dir: l.dir, History: historyOf(salt), Retired: retired}
}

// historyOf tells one log from another. Cursors carry it, so it must not give the salt away.
func historyOf(salt uint64) uint64 {
	hash := sha256.Sum256(le.AppendUint64(nil, salt))
	return le.Uint64(hash[:])
}

// HistoryIn returns the history of the log that is in a directory now, or fails with [fs.ErrNotExist].
func HistoryIn(d *disk.Dir) (uint64, error) {
	if _, err := d.FS.Lstat(d.Meta(headFile)); err != nil {
		return 0, err
	}
	h, err := readHead(d)
	return historyOf(h.Salt), err
}

// keepChanges adds a generation to the change log. A failure that may last costs only the
// cursors, as it must not stop the checkpoints that a full or failing disk needs.
func (l *Log) keepChanges(salt uint64, gen uint32, all batches) error {
	log := l.changeLog(salt, gen-1)
	err := log.Append(all)
	if err != nil {
		err = log.Append(all) // the cause may have passed
	}
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		return err
	} else if err != nil {
		l.logger.Warn("the change log cannot be kept, so saved cursors are too old", "store", l.dir.Root, "error", errors.Join(err, log.Discard()))
	}
	return nil
}

// keepUnretiredChanges adds the generations that recovery is about to retire.
func (l *Log) keepUnretiredChanges(h head) error {
	byGen := map[uint32]batches{}
	err := l.unretired(h)(func(r Record) error {
		all := byGen[r.Pos.gen()]
		all.add(r)
		byGen[r.Pos.gen()] = all
		return nil
	})
	for gen := h.Retired + 1; err == nil && gen-1 != h.Begun; gen++ {
		err = l.keepChanges(h.Salt, gen, byGen[gen])
	}
	return err
}
