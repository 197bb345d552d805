package store

import (
	"errors"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/keys"
)

// errSourceChanged means that a rename has copied a value that is no longer the newest.
var errSourceChanged = errors.New("the key was written during its rename")

// planner turns operations into the files that they add, under the append lock.
type planner struct {
	*commit
	now, lastTime int64
	added         map[disk.Key]disk.Version // by this batch; nil if there is one Op
	files         []wal.Op
}

// plan is a [wal.Plan].
func (w *commit) plan(tail wal.Pos, lastTime int64) ([]wal.Op, int64, error) {
	if err := w.checkLocks(); err != nil {
		return nil, 0, err
	}
	logged, err := w.store.Catalog.NewestInLog(&w.view, tail, w.keys)
	if err != nil {
		return nil, 0, err
	}
	p := planner{commit: w, now: w.store.Now(), lastTime: lastTime, files: make([]wal.Op, 0, len(w.keys))}
	if err := p.checkPreconditions(logged); err != nil {
		return nil, 0, err
	}
	logged = logged[len(w.assumed):]
	if len(w.ops) > 1 {
		p.added = make(map[disk.Key]disk.Version, len(w.keys))
	}
	w.versions = make([]disk.Version, len(w.ops))
	for i := range w.ops {
		op := &w.ops[i]
		count := len(op.keys())
		result, err := p.operation(op, logged[:count])
		if err != nil {
			return nil, 0, err
		}
		w.versions[i], logged = result, logged[count:]
	}
	w.logging = true
	return p.files, p.lastTime, nil
}

func (p *planner) checkPreconditions(logged []disk.Version) error {
	outdated := p.unchanged != nil && p.unchanged.Changed()
	for i, v := range p.assumed {
		s, err := p.stateOf(logged[i])
		if err != nil {
			return err
		}
		outdated = outdated || !s.is(Condition{!v.Live(), v.Time})
	}
	p.refused = outdated
	if outdated {
		return errOutdated
	}
	return nil
}

// state is a key's newest version, and whether that counts as a value.
type state struct {
	disk.Version
	live, inBatch bool
}

func (p *planner) stateOf(logged disk.Version) (state, error) {
	if v, ok := p.added[logged.Key]; ok {
		return state{v, v.Live(), true}, nil
	}
	live, err := p.store.Live(logged)
	return state{logged, live, false}, err
}

func (s state) current() disk.Version {
	if !s.live {
		return disk.Version{Key: s.Key}
	}
	return s.Version
}

func (s state) is(c Condition) bool {
	if c.Absent {
		return !s.live
	}
	return s.live && c.Time == s.Time
}

func (p *planner) refuse(err error) (disk.Version, error) {
	p.refused = true
	return disk.Version{}, err
}

// operation takes the logged versions of the operation's keys.
func (p *planner) operation(op *Op, logged []disk.Version) (disk.Version, error) {
	key, err := p.stateOf(logged[0])
	if err != nil {
		return disk.Version{}, err
	}
	if slices.ContainsFunc(op.Expect, func(c Condition) bool { return !key.is(c) }) {
		return p.refuse(&ConflictError{key.current()})
	}
	switch {
	case op.Kind == OpStore:
		return p.add(key.Version, &op.value)
	case op.Kind == OpDelete && (key.live || op.evenExpired && key.Live()):
		return p.add(key.Version, &op.tombstone)
	case op.Kind != OpRename:
		return key.current(), nil
	}

	target, err := p.stateOf(logged[1])
	switch {
	case err != nil:
		return disk.Version{}, err
	case !key.live:
		return p.refuse(&NotFoundError{Class: op.Key.Class, Key: op.Key.Name})
	case target.live:
		return p.refuse(&ConflictError{target.current()})
	case !key.inBatch && key.Version != op.source:
		return disk.Version{}, errSourceChanged
	}
	moved, err := p.add(target.Version, &op.value)
	if err == nil {
		_, err = p.add(key.Version, &op.tombstone)
	}
	return moved, err
}

// add gives a new file a time later than the store's last and than its key's
// newest. The second does not move the first, or one stray file from the future
// would date every key.
func (p *planner) add(newest disk.Version, c *content) (disk.Version, error) {
	p.lastTime = max(p.now, p.lastTime+1)
	v := disk.Version{Key: newest.Key, Time: p.lastTime, Ext: c.Ext}
	if newest.Ext != "" {
		v.Time = max(v.Time, newest.Time+1)
	}
	if !keys.TimeFits(time.Unix(0, v.Time)) {
		return v, KeyError(v.Key, errors.New("its time would lie outside the years 1678 to 2261: check the clock, and the key's files"))
	}
	if p.added != nil {
		p.added[v.Key] = v
	}
	p.files = append(p.files, wal.Op{Version: v, Data: c.Data, Temp: c.temp, Draft: c.draft})
	return v, nil
}
