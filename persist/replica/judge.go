package replica

import (
	"cmp"
	"encoding/hex"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// judge turns a scan's findings into an update. It also returns the number of removals by hand.
func (s *scan) judge() (u *update, byHand int, err error) {
	u = s.newUpdate()
	u.cursor = s.reader.Cursor
	if s.full {
		if err := s.takePurges(u); err != nil {
			return nil, 0, err
		}
		lost := map[syncnames.ID]bool{}
		if err := errors.Join(s.findMovedAside(lost), s.findLostValues(lost), s.findResolved(lost), s.renameCopy(u)); err != nil {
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
		if k.verdict >= written || k.purged || k.resolved != nil {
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
	// Only an edit in place is dated by its file's time, which a copy changes too.
	at := k.found.time
	if at == k.file.time {
		at = max(at, k.found.edited)
	}
	k.file = k.found
	byHand := k.verdict >= removedByHand && !s.history.tooOld && !s.history.erased[k.id.Class()]
	switch {
	case k.verdict < written && !k.purged:
	case k.live:
		k.register = s.write(k.register, sibling{dot: d, content: k.content, time: at, ttl: k.found.ttl, byHand: byHand})
	default:
		k.register = s.write(k.register, sibling{dot: d, expired: k.deadline, byHand: byHand})
	}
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

// takePurges marks the keys that the notes of purges name, and deletes the notes.
func (s *scan) takePurges(u *update) error {
	purged := map[syncnames.ID]bool{}
	s.purgedIn = map[string]bool{}
	for key, v := range s.own {
		if key.Class != syncnames.StateClass || !strings.HasPrefix(key.Name, syncnames.PurgeFolder) {
			continue
		}
		note, err := s.db.Get(s.ctx, key.Class, key.Name)
		if err != nil {
			return err
		}
		for _, line := range strings.Fields(note.String()) {
			id, err := hex.DecodeString(line)
			if err != nil {
				return &persist.DamageError{Path: s.store.Dir.Path(v), Err: err}
			}
			s.purgedIn[syncnames.ID(id).Class()] = true
			if s.records[syncnames.ID(id)] != nil { // no peer has had any other from here
				purged[syncnames.ID(id)] = true
			}
		}
		u.batch.Delete(key.Class, key.Name)
	}
	for _, k := range s.keys {
		if purged[k.id] {
			delete(purged, k.id)
			k.purged, k.deadline, k.verdict = true, 0, deleted
			if k.live {
				k.verdict = written
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(purged)) {
		s.keys = append(s.keys, &scannedKey{record: s.recordOf(id), purged: true})
	}
	return nil
}

// tally counts what has become of the values that a class had at the last scan.
type tally struct {
	kept   int // the very file is still there
	copied int // the file has been put there since, as by a restore
	newer  int // the key has been written again
	gone   int // by hand, as far as is known

	goneEarlier int // see [Replica.removedLately]
}

// findLostValues finds the classes that have been emptied or replaced. What has changed
// in those is no decision about single keys, and must not replace the peers' values.
func (s *scan) findLostValues(lost map[syncnames.ID]bool) error {
	if !slices.ContainsFunc(s.keys, (*scannedKey).replacesValue) {
		return nil
	}
	top := s.top().version
	if top.IsZero() { // a dry run has saved nothing
		return nil
	}
	origin, saved, err := s.store.Dir.Provenance(s.top().file())
	if err != nil {
		return err
	}
	wholeCopy := origin != disk.Own || s.history.diverged
	folders, err := s.db.Classes(s.ctx)
	if err != nil {
		return err
	}
	tallies := map[string]tally{}
	for _, k := range s.keys {
		t := tallies[k.id.Class()]
		switch {
		case !k.winner().live() || k.verdict == deleted:
		case k.verdict >= removedByHand:
			t.gone++
		case k.verdict == written:
			t.newer++
		case k.info.ChangeTime > saved.ChangeTime && k.file.time != top.Time.UnixNano():
			t.copied++
		default:
			t.kept++
		}
		tallies[k.id.Class()] = t
	}
	losses := map[string]bool{}
	for class, t := range tallies {
		t.goneEarlier = s.removedLately(class)
		if t.gone > 0 && !s.history.tooOld && !s.history.erased[class] {
			s.removed[class] = removal{t.gone + t.goneEarlier, time.Now()}
		}
		// A purge of single keys erases only their changes, so it does not explain why every other file has gone.
		erased := s.history.erased[class] && slices.Contains(folders, class) && (t.kept > 0 || t.gone == 0 || !s.purgedIn[class])
		losses[class] = s.isLoss(t, erased)
		// A program may have filled a new folder with some of the same keys. Its first write made the settings.
		if !losses[class] && t.kept+t.copied == 0 && t.newer > 0 && !erased && (t.gone > 0 || !wholeCopy) {
			settings, err := s.store.Dir.FS.Lstat(s.store.Dir.In(disk.Folder{Class: class}, disk.SettingsName))
			if vfs.Ignore(err, fs.ErrNotExist) != nil {
				return err
			}
			losses[class] = settings.ChangeTime > saved.ChangeTime
		}
	}
	for _, k := range s.keys {
		if losses[k.id.Class()] && k.replacesValue() {
			lost[k.id] = true
		}
	}
	return nil
}

// replacesValue reports whether a key has changed in a way that a mishap could explain.
func (k *scannedKey) replacesValue() bool {
	return k.verdict >= written && k.verdict != deleted && !k.purged && len(k.siblings) > 0
}

// isLoss judges a class. If a purge has erased some of its changes, or the log has dropped them,
// then keys that seem to have been removed by hand have most likely been deleted.
func (s *scan) isLoss(t tally, erased bool) bool {
	switch left := t.kept + t.newer; {
	case t.gone == 0:
		return false
	case t.copied > t.kept || s.history.diverged:
		return true
	case erased:
		return false
	case s.history.tooOld:
		return left == 0
	default:
		return t.gone+t.goneEarlier > left
	}
}

// findResolved finds the losers whose copies have been deleted. If the class of the
// copies has gone or has been replaced, they are lost instead.
func (s *scan) findResolved(lost map[syncnames.ID]bool) error {
	folders, err := s.db.Classes(s.ctx)
	if err != nil {
		return err
	}
	exists := func(key string) bool { return s.own[disk.Key{Class: syncnames.ConflictClass, Name: key}].Live() }
	logIsWhole := !s.history.tooOld && !s.history.erased[syncnames.ConflictClass]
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
