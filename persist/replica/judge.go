package replica

import (
	"cmp"
	"errors"
	"slices"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/retention"
	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/persist"
)

// judge turns a scan's findings into an update. It also returns the number of removals by hand.
func (s *scan) judge() (u *update, byHand int, err error) {
	u = s.newUpdate()
	u.cursor = s.reader.Cursor
	replaced, err := s.noteFolders(u)
	if err != nil {
		return nil, 0, err
	}
	if s.full {
		s.takePurges(u)
		lost := map[syncnames.ID]bool{}
		if err := errors.Join(s.findMovedAside(lost), s.findLostValues(u, replaced, lost), s.findResolved(lost), s.renameCopy(u)); err != nil {
			return nil, 0, err
		}
		if len(lost) > 0 {
			u.forget(lost)
		}
	}
	var changed []*scannedKey
	for _, k := range s.keys {
		if k.verdict >= removedByHand {
			byHand++
		}
		if u.forgotten[k.id] {
			k.record, k.verdict, k.resolved = record{id: k.id, name: k.name}, unchanged, nil
			if k.live {
				k.verdict = written
			}
		}
		if k.verdict >= written || k.purged || k.retracted || k.resolved != nil {
			changed = append(changed, k)
		} else if k.verdict == touched {
			k.file = k.found
			u.put(k.record)
		}
	}
	if byHand > 0 && !s.full {
		return nil, 0, errNeedsFullScan
	}
	for _, group := range s.group(changed) {
		d := u.nextDot()
		for _, k := range group {
			k.order, k.source = k.next(d.seq, len(group) > 1), nil
			s.recordChange(k, d)
			u.put(k.record)
		}
	}
	return u, byHand, nil
}

// recordChange puts what has happened to a key into its record.
func (s *scan) recordChange(k *scannedKey, d dot) {
	k.register = k.without(k.resolved)
	if k.purged {
		k.siblings = nil
		k.purges = s.extend(k.purges, d)
	}
	at := s.timeOfWrite(k)
	k.file = k.found
	byHand := k.verdict >= removedByHand && s.logIsWhole(k.id.Class())
	switch {
	case k.retracted:
		k.register = s.write(k.register, sibling{dot: d, byHand: true, retracted: true})
	case k.verdict < written && !k.purged:
	case k.live:
		k.register = s.write(k.register, sibling{dot: d, content: k.content, time: at, ttl: k.found.ttl, byHand: byHand})
	default:
		k.register = s.write(k.register, sibling{dot: d, expired: k.deadline, byHand: byHand, movedTo: k.movedTo})
	}
}

// timeOfWrite returns the time that decides a conflict.
func (s *scan) timeOfWrite(k *scannedKey) int64 {
	at := k.found.time
	if at == k.file.time { // only an edit in place is dated by its file's time, which a copy changes too
		at = max(at, k.found.edited)
	}
	// A key's versions follow each other, so after one from the future their times tell nothing.
	if now := s.store.Now(); at > now {
		at = min(at, cmp.Or(k.changeTime, at))
		if now >= retention.EarliestTime {
			at = min(at, now)
		}
	}
	return at
}

// logIsWhole reports whether the change log has every delete in a class since the last scan.
func (s *scan) logIsWhole(class string) bool {
	return !s.history.tooOld && !s.purged[syncnames.WholeClass(class)]
}

// group orders the changed keys, and puts together those that must travel together.
func (s *scan) group(changed []*scannedKey) [][]*scannedKey {
	numbers, count := s.history.groups()
	unknown := s.history.tooOld || s.history.diverged
	spans := make(map[*scannedKey]span, len(changed))
	for _, k := range changed {
		number := numbers[k.key()]
		if number == 0 {
			unknown = unknown || k.verdict == written && k.found.edited == 0
			count++
			number = count
		}
		spans[k] = span{number, number}
	}
	// Where the log lacks writes, any of the keys may have been in one batch.
	if unknown && len(changed) > 0 {
		return [][]*scannedKey{changed}
	}
	return runs(changed, func(k *scannedKey) span { return spans[k] })
}

// findResolved finds the losers whose copies have been deleted. If the class of the
// copies has gone or has been replaced, they are lost instead.
func (s *scan) findResolved(lost map[syncnames.ID]bool) error {
	folders, err := s.db.Classes(s.ctx)
	if err != nil {
		return err
	}
	exists := func(key string) bool { return s.own[disk.Key{Class: syncnames.ConflictClass, Name: key}].Live() }
	logIsWhole := !s.history.tooOld && !s.history.conflictsErased
	vanished := func(key string) bool {
		return logIsWhole && !exists(key) && !exists(key+nameSuffix) && !s.history.discarded[key]
	}
	for _, k := range s.keys {
		if k.purged {
			continue
		}
		for _, c := range k.losers() {
			key := copyKey(k.id, c)
			switch {
			case !slices.Contains(folders, syncnames.ConflictClass), exists(key) && !exists(key+nameSuffix), vanished(key):
				lost[k.id] = true
			case !exists(key):
				k.resolved = append(k.resolved, c)
			case k.name == "":
				conflict, err := s.readConflict(s.ctx, key)
				if err != nil {
					return cmp.Or(ignoreNotFound(err), errNeedsFullScan)
				}
				k.name, s.records[k.id].name = conflict.Key, conflict.Key
			}
		}
	}
	return nil
}

func ignoreNotFound(err error) error {
	if errors.Is(err, persist.ErrNotFound) {
		return nil
	}
	return err
}
