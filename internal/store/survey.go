package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"math"
	"slices"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/parallel"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// loggedChange is the last change to a key in the change log. Changes are numbered from 1.
type loggedChange struct {
	changelog.Change
	number, previous int    // previous is that of the key's change before; 0 for none
	pos              uint64 // of its batch's mark
}

// nextChange is the first change to a key after a cursor.
type nextChange struct {
	changelog.Change
	before loggedChange // zero if the log has none
}

// resumePoint is where a reader left off: a watcher at a version, or a stream at a cursor's mark. Both may be nil.
type resumePoint struct {
	version *disk.Version // may have no key
	mark    *changelog.Mark
}

// logSummary is what the change log says about a feed's range, up to the feed's position.
type logSummary struct {
	reader    *wal.ChangeReader // at that position
	oldest    changelog.Mark    // after which the log begins
	last      map[disk.Key]loggedChange
	next      map[disk.Key]nextChange // of the keys that changed after the mark that was looked for
	count     int
	firstTime int64 // of the first write, to any key
	purged    bool  // there is a purge after that mark
	lastPurge int   // the number of the last purge
	resume    int   // the number of the write that was looked for; 0 if it is not there
	edited    bool  // the log has an edit of that write's file
}

// summarizeLog reads the whole change log, and looks for the point at which a reader left off.
func (s *Store) summarizeLog(ctx context.Context, feed *catalog.Feed, class string, from resumePoint) (*logSummary, error) {
	for {
		reader, err := s.Log.AllChanges()
		sum := &logSummary{reader: reader, oldest: reader.Mark, last: map[disk.Key]loggedChange{}, next: map[disk.Key]nextChange{}, firstTime: math.MaxInt64}
		start := reader.Cursor
		for more := true; more && err == nil; err = cmp.Or(err, ctx.Err()) {
			var batches []changelog.Batch
			batches, more, err = reader.Next(feed.Pos)
			for _, batch := range batches {
				sum.add(batch, feed, class, from.version, from.mark != nil && batch.Pos > from.mark.Pos)
			}
		}
		if errors.Is(err, changelog.ErrTooOld) || errors.Is(err, changelog.ErrDiverged) {
			if again, _ := s.Log.AllChanges(); again.Cursor != start {
				continue // its oldest part has been removed meanwhile
			}
		}
		return sum, err
	}
}

func (sum *logSummary) add(batch changelog.Batch, feed *catalog.Feed, class string, version *disk.Version, afterMark bool) {
	// Only a write can be resumed from. A reader may have seen any other change long before it was logged.
	isWrite := func(c changelog.Change) bool {
		return c.Kind == changelog.Written && c.Time == version.Time && (version.Name == "" || c.Key == version.Key)
	}
	if version != nil && sum.resume == 0 {
		// The writes of a batch share their time, so a time alone proves only that the first was seen.
		i := slices.IndexFunc(batch.Changes, func(c changelog.Change) bool { return isWrite(c) && feed.Covers(c.Key) })
		if i < 0 {
			i = slices.IndexFunc(batch.Changes, isWrite)
		}
		if i >= 0 {
			sum.resume = sum.count + i + 1
		}
	}
	for _, c := range batch.Changes {
		sum.count++
		sum.edited = sum.edited || isEditOf(c, version)
		if c.Kind == changelog.Written && sum.firstTime == math.MaxInt64 {
			sum.firstTime = c.Time
		}
		switch {
		case !inRange(c, feed, class):
		case c.Kind == changelog.Purged:
			sum.lastPurge, sum.purged = sum.count, afterMark
		default:
			if _, seen := sum.next[c.Key]; afterMark && !seen {
				sum.next[c.Key] = nextChange{c, sum.last[c.Key]}
			}
			sum.last[c.Key] = loggedChange{c, sum.count, sum.last[c.Key].number, batch.Pos}
		}
	}
}

// inRange reports whether a change concerns a feed of a class. A purge may have been of any prefix.
func inRange(c changelog.Change, feed *catalog.Feed, class string) bool {
	return feed.Covers(c.Key) || c.Kind == changelog.Purged && (class == "" || c.Class == class)
}

// survey is the state of every key in a range that has a file or a logged change, and the log
// up to that state. A key whose state the log does not explain is marked Unlogged.
type survey struct {
	*logSummary
	keys     []catalog.Change            // oldest change first, and those that are Unlogged last
	versions map[disk.Key][]disk.Version // of the keys that have more than one, oldest first
}

// survey starts a feed, and compares the files with the change log. A writable store first logs
// the changes by hand that this shows.
func (s *Store) survey(ctx context.Context, feed *catalog.Feed, class string, from resumePoint) (survey, error) {
	found, err := s.compareWithLog(ctx, feed, class, from)
	byHand := slices.DeleteFunc(slices.Clone(found.keys), func(c catalog.Change) bool { return !isByHand(c) })
	if err != nil || s.ReadOnly || len(byHand) == 0 {
		return found, err
	}
	if err := s.logByHand(ctx, byHand); err != nil { // they are reported all the same
		s.Logger.Warn("changes by hand could not be logged", "store", s.Dir.Root, "error", err)
	}
	return s.compareWithLog(ctx, feed, class, from)
}

func (s *Store) compareWithLog(ctx context.Context, feed *catalog.Feed, class string, from resumePoint) (found survey, err error) {
	newest := map[disk.Key]disk.Version{}
	found.versions = map[disk.Key][]disk.Version{}
	err = feed.Snapshot(ctx, func(versions []disk.Version) {
		newest[versions[0].Key] = versions[len(versions)-1]
		if len(versions) > 1 {
			found.versions[versions[0].Key] = versions
		}
	})
	if err != nil {
		return found, err
	}
	if found.logSummary, err = s.summarizeLog(ctx, feed, class, from); err != nil {
		return found, err
	}
	format, err := s.Dir.FS.Lstat(s.Dir.Meta(disk.FormatFile))
	if vfs.Ignore(err, fs.ErrNotExist) != nil {
		return found, err
	}
	for k := range found.last {
		if _, exists := newest[k]; !exists {
			newest[k] = disk.Version{Key: k}
		}
	}
	versions := slices.Collect(maps.Values(newest))
	found.keys = make([]catalog.Change, len(versions))
	err = parallel.For(len(versions), parallel.Cores(), func(i int) (err error) {
		found.keys[i], err = s.stateOf(versions[i], found.logSummary, format.ChangeTime)
		return cmp.Or(err, ctx.Err())
	})
	found.sort(found.keys, func(c catalog.Change) bool { return c.Unlogged })
	return found, err
}

// reversible returns a [Cursor.Reversible] for the survey's position.
func (found survey) reversible() uint64 {
	pos := uint64(math.MaxUint64)
	for k := range found.versions {
		pos = min(pos, found.last[k].pos)
	}
	return pos
}

// sort puts changes in the order of their keys' last logged changes, and then those that go last.
func (sum *logSummary) sort(changes []catalog.Change, goesLast func(catalog.Change) bool) {
	type ranked struct {
		rank int
		catalog.Change
	}
	all := make([]ranked, len(changes))
	for i, c := range changes {
		all[i] = ranked{sum.last[c.Key].number, c}
		if goesLast(c) {
			all[i].rank = math.MaxInt
		}
	}
	slices.SortFunc(all, func(a, b ranked) int {
		if a.rank != b.rank {
			return cmp.Compare(a.rank, b.rank)
		}
		return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Class, b.Class), cmp.Compare(a.Name, b.Name))
	})
	for i := range all {
		changes[i] = all[i].Change
	}
}

// stateOf returns the state of a key whose newest version is v, which has no Ext if there is none.
// The store got its format at the change time formatted.
func (s *Store) stateOf(v disk.Version, log *logSummary, formatted int64) (catalog.Change, error) {
	last, logged := log.last[v.Key]
	state := catalog.Change{Change: changelog.Change{Version: v, Kind: changelog.Noted}, Before: last.Version}
	live, err := s.Live(v)
	op, onlyInLog := s.Log.OnlyInLog(v)
	switch {
	case err != nil:
		return state, err
	case v.Ext == "":
		state.Change = changelog.Removal(last.Version, false)
	case v.Live() && !live:
		state.Change, state.Unlogged, state.Before = changelog.Removal(v, true), !logged, v
	case !onlyInLog || op.Temp != "":
		provenance, info, err := s.Dir.Provenance(v)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			state.Edited = last.Edited // the feed tells of its removal, and a read of its refusal
			break
		} else if err != nil {
			return state, err
		}
		state.Edited = v.EditedAt(info)
		// The files that a store had before its format have no record of their provenance.
		inherited := v.Untouched(info) && v.Time <= info.ChangeTime && info.ChangeTime < formatted
		// A file that was moved by hand is still the store's own, but the log lacks its write.
		state.Unlogged = provenance == disk.Edited && v.Live() ||
			!logged && (provenance == disk.Imported && !inherited || v.Time >= log.firstTime)
	}
	if logged && !last.SameState(state.Change) {
		state.Unlogged = true
	} else if logged && !state.Unlogged {
		state.Change = last.Change
	}
	return state, nil
}
