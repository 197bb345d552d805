package wal

import (
	"errors"
	"slices"

	"github.com/fsjournal/fsjournal/internal/changelog"
)

// Cursor is a point in one store's commit order.
type Cursor struct {
	History uint64 // changes when the log is replaced
	changelog.Mark
}

// ChangeReader reads committed changes in order: from the change log, and then from the
// records that are not retired. Only one goroutine may use it.
type ChangeReader struct {
	Cursor // the last mark read
	log    *Log
	pos    Pos // how far all has been read; 0 until the cursor has been found
}

// ChangesAfter returns a reader of the changes that follow a cursor.
func (l *Log) ChangesAfter(c Cursor) *ChangeReader { return &ChangeReader{Cursor: c, log: l} }

// AllChanges returns a reader of all changes that are kept.
func (l *Log) AllChanges() (*ChangeReader, error) {
	changes := l.retiredChanges(l.static.Load())
	oldest, err := changes.Oldest()
	return l.ChangesAfter(Cursor{changes.History, oldest}), err
}

// IsFirstMark reports whether every write that the store has ever had follows a mark.
func (l *Log) IsFirstMark(m changelog.Mark) bool {
	salt := l.dir.Page().Salt.Load()
	if static := l.static.Load(); static != nil {
		salt = static.head.Salt
	}
	return m == changelog.StartOf(1) && salt&inheritedKeys == 0
}

func (l *Log) retiredChanges(static *staticState) changelog.Log {
	if static != nil {
		return l.changeLog(static.head.Salt, static.head.Retired)
	}
	return l.changeLog(l.dir.Page().Salt.Load(), l.Retired())
}

// Next returns the next few batches that end by a position, which must have been applied,
// and whether there may be more. It fails with [changelog.ErrTooOld] or [changelog.ErrDiverged].
func (r *ChangeReader) Next(to Pos) (next []changelog.Batch, more bool, err error) {
	if r.pos >= to {
		return nil, false, nil
	}
	static, err := r.log.staticView()
	if err != nil {
		return nil, false, err
	}
	retired := r.log.retiredChanges(static)
	if retired.History != r.History {
		return nil, false, changelog.ErrDiverged
	}
	next, reached, err := r.read(static, retired, to)
	// A writer that has opened the store, or a checkpoint, may have reused the files meanwhile.
	if now, viewErr := r.log.staticView(); viewErr != nil {
		return nil, false, viewErr
	} else if now != static || err != nil && r.log.retiredChanges(now) != retired {
		return nil, true, nil
	}
	if err != nil {
		return nil, false, err
	}
	next = slices.DeleteFunc(next, func(b changelog.Batch) bool { return Pos(b.Pos) > to })
	if len(next) > 0 {
		r.Mark = next[len(next)-1].Mark
	}
	r.pos = max(min(reached, to), Pos(r.Pos))
	return next, r.pos < to, nil
}

// read returns some batches that follow the cursor, and the position that they reach.
func (r *ChangeReader) read(static *staticState, retired changelog.Log, to Pos) (next []changelog.Batch, reached Pos, err error) {
	from := max(r.pos, Pos(r.Pos))
	if r.pos != 0 && from.gen() >= retired.Retired && static == nil {
		// A follower needs no change log while the records are still there.
		next, err = r.log.readBatches(nil, from, to)
		if !errors.Is(err, ErrUnreadable) || from.gen() > retired.Retired {
			return next, to, err
		}
	}
	if from.gen() <= retired.Retired {
		next, gen, err := retired.Read(r.Mark, from.gen())
		return next, startOf(gen), err
	}

	next, err = r.log.readBatches(static, startOf(retired.Retired+1), to)
	if err != nil || r.pos != 0 {
		return slices.DeleteFunc(next, func(b changelog.Batch) bool { return b.Pos <= r.Pos }), to, err
	}
	if i := slices.IndexFunc(next, func(b changelog.Batch) bool { return b.Mark == r.Mark }); i >= 0 {
		return next[i+1:], to, nil
	}
	oldest, err := retired.Oldest()
	if err == nil && oldest != r.Mark {
		err = changelog.ErrDiverged
	}
	return next, to, err
}

// readBatches reads records. In a store without a writer it reads all that are not retired.
func (l *Log) readBatches(static *staticState, from, to Pos) ([]changelog.Batch, error) {
	var all batches
	add := func(r Record) error {
		all.add(r)
		return nil
	}
	var err error
	if static != nil {
		err = l.unretired(static.head)(add)
	} else {
		err = l.Read(from, to, add)
	}
	return all, err
}
