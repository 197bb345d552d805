package wal

import (
	"errors"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// suspects is the small values of the records that a failed flush may have hit.
type suspects struct {
	from, to Pos
	ops      map[disk.Version]Op
}

// Suspect returns a version's record if its file cannot be trusted. What a failed
// flush did not write may turn to zeros at any time until a checkpoint succeeds.
// When no flush has failed, it makes no system call.
func (l *Log) Suspect(v disk.Version) (op Op, suspect bool, err error) {
	for {
		p := l.dir.Page()
		retired := p.Retired.Load()
		if p.Suspect.Load() <= retired || l.cold.Load() != nil {
			if l.suspects.Load() != nil {
				l.suspects.Store(nil)
			}
			return Op{}, false, nil
		}
		ops, err := l.suspectOps(startOf(retired+1), l.flushed())
		if errors.Is(err, ErrUnreadable) && p.Retired.Load() != retired {
			continue
		}
		op, logged := ops[v]
		if err != nil || !logged {
			return Op{}, false, err
		}
		// A file that a person has edited or removed still counts.
		state, err := l.compare(op)
		return op, state == same || state == torn, err
	}
}

func (l *Log) suspectOps(from, to Pos) (map[disk.Version]Op, error) {
	if known := l.suspects.Load(); known != nil && known.from == from && known.to == to {
		return known.ops, nil
	}
	ops := map[disk.Version]Op{}
	err := l.Read(from, to, func(r Record) error {
		for _, op := range r.Ops {
			if op.Temp == "" {
				ops[op.Version] = op
			}
		}
		return nil
	})
	if err == nil {
		l.suspects.Store(&suspects{from, to, ops})
	}
	return ops, err
}
