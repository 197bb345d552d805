package replica

import (
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// A series of removals by hand ends with a scan that finds none after removalPause, or else after removalMemory.
const (
	removalPause  = 10 * time.Minute
	removalMemory = 24 * time.Hour
)

// classState is what tells a class's mishaps from changes to its keys.
type classState struct {
	folder  uint64 // its inode; 0 if it has none
	removal removal
}

// removal is a series of scans that have found files of a class removed by hand.
type removal struct {
	since   uint64 // the sequence number before the first
	last    int64  // the time of the last; 0 for no series
	emptied bool   // it has been taken for a mishap
}

func (r removal) within(d time.Duration, now int64) bool {
	return r.last != 0 && time.Duration(now-r.last).Abs() < d
}

func (u *update) setClassState(class string, c classState) {
	if u.classStates[class] == c {
		return
	}
	if !u.ownsClassStates {
		states := make(map[string]classState, len(u.classStates)+1)
		maps.Copy(states, u.classStates)
		u.classStates, u.ownsClassStates = states, true
	}
	u.classStates[class], u.advisable = c, true
	if c == (classState{}) {
		delete(u.classStates, class)
	}
}

// noteFolders records the classes' folders, and returns the classes that have another than before.
// Moving an older folder into place changes none of its files, so only its inode shows that.
func (s *scan) noteFolders(u *update) (replaced map[string]bool, err error) {
	inodeOf := func(path string) (uint64, error) {
		info, err := s.store.Dir.FS.Stat(path)
		return info.ID.Inode, vfs.Ignore(err, fs.ErrNotExist)
	}
	if s.full {
		u.metaFolder, err = inodeOf(s.store.Dir.MetaPath())
		if err != nil {
			return nil, err
		}
	}
	// The inodes of a copy are all new, and so may be those of a stick that was mounted again.
	sameInodes := u.metaFolder == s.metaFolder
	replaced = map[string]bool{}
	for class, kind := range s.classes.kinds {
		c := u.classStates[class]
		if kind != plainClass || !s.full && c.folder != 0 {
			continue
		}
		folder, err := inodeOf(s.store.Dir.FolderPath(disk.Folder{Class: class}))
		if err != nil {
			return nil, err
		}
		replaced[class] = sameInodes && c.folder != 0 && c.folder != folder
		u.setClassState(class, classState{folder, c.removal})
	}
	u.advisable = u.advisable && sameInodes
	return replaced, nil
}

// tally counts what has become of the values that a class had at the last scan.
type tally struct {
	kept   int // the very file is still there
	copied int // the file has been put there since, as by a restore
	newer  int // the key has been written again
	gone   int // by hand, as far as is known
}

// tallies takes the time at which the state was saved, by the file system's clock.
func (s *scan) tallies(saved int64) map[string]*tally {
	all := map[string]*tally{}
	top := s.top().version.Time.UnixNano()
	count := func(rec *record, v verdict, changeTime int64) {
		class := rec.id.Class()
		if all[class] == nil {
			all[class] = new(tally)
		}
		switch t := all[class]; {
		case !rec.winner().live() || v == deleted:
		case v >= removedByHand:
			t.gone++
		case v == written:
			t.newer++
		case changeTime > saved && rec.file.time != top:
			t.copied++
		default:
			t.kept++
		}
	}
	for _, k := range s.keys {
		count(&k.record, k.verdict, k.changeTime)
	}
	for _, k := range s.steady {
		if k.record != nil {
			count(k.record, unchanged, k.changeTime)
		}
	}
	return all
}

// findLostValues finds the classes that have been emptied or replaced. What has changed
// in those is no decision about single keys, and must not replace the peers' values.
func (s *scan) findLostValues(u *update, replaced map[string]bool, lost map[syncnames.ID]bool) error {
	defer s.endRemovals(u)
	if !slices.ContainsFunc(s.keys, (*scannedKey).replacesValue) || s.top().number == 0 { // a dry run has saved nothing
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
	losses := map[string]bool{}
	for class, t := range s.tallies(saved.ChangeTime) {
		// Where the log lacks changes, keys that seem to have been removed by hand have most likely been deleted.
		erased := s.purged[syncnames.WholeClass(class)] && slices.Contains(folders, class)
		switch {
		case t.gone == 0:
		case t.copied > t.kept || s.history.diverged || replaced[class]:
			losses[class] = true
		case erased:
		case s.history.tooOld:
			losses[class] = t.kept+t.newer == 0
		default:
			losses[class] = s.addRemoval(u, class, t)
		}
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

// addRemoval adds this scan to a class's series of removals, and reports whether that has taken over
// half of the class. If so, it retracts the deletes that the earlier scans have made of it.
func (s *scan) addRemoval(u *update, class string, t *tally) (emptied bool) {
	c, now := u.classStates[class], s.store.Now()
	var earlier []*scannedKey
	if c.removal.within(removalMemory, now) {
		earlier = s.removedSince(class, c.removal.since)
	} else {
		c.removal = removal{since: s.head.seq}
	}
	emptied = c.removal.emptied || t.gone+len(earlier) > t.kept+t.newer
	if emptied {
		s.keys = append(s.keys, earlier...)
	}
	c.removal.last, c.removal.emptied = now, emptied
	if t.kept+t.copied == 0 { // nothing is left to remove
		c.removal = removal{}
	}
	u.setClassState(class, c)
	return emptied
}

// removedSince returns a retraction for each key that is absent because its file was removed here
// after a sequence number.
func (s *scan) removedSince(class string, since uint64) (retractions []*scannedKey) {
	changing := map[syncnames.ID]bool{}
	for _, k := range s.keys {
		changing[k.id] = true
	}
	for rec := range s.snapshot().latest(func(in installment) bool { return in.head > since }) {
		w := rec.winner()
		if w.byHand && !w.live() && !w.retracted && w.dot.seq > since && rec.id.Class() == class && s.leadsTo(w.dot, s.head) && !changing[rec.id] {
			retractions = append(retractions, &scannedKey{record: *rec, retracted: true})
		}
	}
	return retractions
}

func (s *scan) endRemovals(u *update) {
	for class, c := range s.classStates {
		if now := u.classStates[class]; c.removal.last != 0 && !now.removal.within(removalPause, s.store.Now()) {
			u.setClassState(class, classState{folder: now.folder})
		}
	}
}

// findMovedAside finds the keys whose values a repair has taken out of the store. Nobody has decided against those.
func (s *scan) findMovedAside(lost map[syncnames.ID]bool) error {
	missing := map[string]map[syncnames.ID]int64{} // by class, with the time of the recorded version
	for _, k := range s.keys {
		if class := k.id.Class(); k.verdict >= removedByHand && !k.purged {
			if missing[class] == nil {
				missing[class] = map[syncnames.ID]int64{}
			}
			missing[class][k.id] = k.file.time
		}
	}
	for class, times := range missing {
		err := s.store.Dir.WalkAside(class, func(_ *disk.Dir, f disk.Folder, entries []disk.Entry) error {
			for _, e := range entries {
				if e.Role != disk.VersionFile {
					continue
				}
				id := syncnames.Of(class, f.Key(e.Segment).Name)
				if recorded, ok := times[id]; ok && e.Time >= recorded {
					lost[id] = true
				}
			}
			return s.ctx.Err()
		})
		if err != nil {
			return err
		}
	}
	return nil
}
