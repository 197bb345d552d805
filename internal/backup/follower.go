package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/lockfile"
)

// followLock lies in the folder of a continuous backup, and its follower holds it.
const followLock = "follow.lock"

// follower remembers nothing that it cannot read again from its folder. When it starts, it compares
// what the archives hold with the store's files, so it does not matter what happened meanwhile.
type follower struct {
	store  *store.Store
	folder archiveFolder
	opts   FollowOptions
	lock   *lockfile.Lock
	id     string // see [idOf]
	logID  string

	manifest *manifest // nil until the folder has been read
	chain    chain     // empty if the next archive must be a base
	origin   string    // see [header]; empty until the folder has an archive
	number   uint64    // of the last state in the folder
	running  stopwatch
	upTo     time.Time // the backup holds all that was committed before this

	// After the first scan, one of these tells of changes; see [MaxWatchedFiles].
	feed   *catalog.Feed
	reader *wal.ChangeReader
	large  bool // it has chosen the reader

	nextScan        time.Time
	settingsChanges uint64
	upkeep

	loggedFailure string
	loggedAt      time.Time
}

// stopwatch adds the time that this follower has run to that of earlier ones.
type stopwatch struct {
	earlier time.Duration
	started time.Time
}

func (s stopwatch) read() time.Duration { return s.earlier + time.Since(s.started) }

func (f *follower) open(path string) (err error) {
	if f.folder, err = archiveFolderAt(path); err != nil {
		return err
	}
	if err := f.store.RequireOutside(f.folder.root); err != nil {
		return err
	}
	if f.logID, err = logID(f.store.Dir); err != nil {
		return err
	} else if f.logID == "" {
		return fmt.Errorf("%s has no log yet; open it for writing once, say with 'fsjournal gc'", f.store.Dir.Root)
	}
	if f.id, err = idOf(f.store.Dir); err != nil {
		return err
	}
	if err := vfs.MkdirAll(f.folder.fs, f.folder.root, vfs.Private); err != nil {
		return err
	}
	states, others, err := f.folder.list()
	if err != nil {
		return err
	}
	inUse := len(states) > 0 || slices.Contains(others, followLock)
	if !inUse && slices.ContainsFunc(others, func(name string) bool { return name != keys.LostAndFound }) {
		return fmt.Errorf("%s holds other files, and no continuous backup; name a new folder", f.folder.root)
	}
	f.lock, err = lockfile.Try(f.folder.path(followLock), lockfile.Exclusive)
	if errors.Is(err, lockfile.ErrBusy) {
		return fmt.Errorf("another backup is writing to %s; stop it, or name another folder", f.folder.root)
	} else if err != nil {
		return err
	}
	f.running.started = time.Now()
	return nil
}

// Close ends the follower's work, and lets another have the folder.
func (f *follower) Close() error {
	f.stopMerge()
	if f.feed != nil {
		f.feed.Close()
	}
	f.forgetManifest()
	return f.lock.Release()
}

// round archives what has changed. Most rounds look only at the keys that have changed.
// A scan looks at every file, which finds foreign files, edits of old versions and what GC has removed.
func (f *follower) round(ctx context.Context) error {
	if err := f.checkPlaces(); err != nil {
		return err
	}
	f.collectMerge()
	scan := !time.Now().Before(f.nextScan)
	if scan && f.manifest != nil {
		if err := f.checkChain(); err != nil {
			return err
		}
	}
	if f.manifest == nil {
		if err := f.resume(ctx); err != nil {
			return err
		}
		scan = true
	}
	err := f.archiveChanges(ctx, scan)
	if err != nil {
		f.nextScan = time.Time{} // the changes that were taken from the feed are not archived
	}
	if len(f.chain.states) > 0 {
		f.tidy(err == nil)
	}
	return err
}

// checkPlaces fails if the store or the folder is no longer the one that the follower started with.
func (f *follower) checkPlaces() error {
	d := f.store.Dir
	if err := f.store.Log.Verify(); err != nil {
		return err
	}
	// That check needs the shared page, which a store has only once a writer has opened it.
	if id, err := logID(d); err != nil {
		return err
	} else if id != f.logID {
		return d.Fail(d.Root + " was moved, removed or replaced while it was open")
	}
	info, err := f.folder.fs.Lstat(f.folder.path(followLock))
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.ID != f.lock.ID() {
		return refusal{fmt.Errorf("%s was emptied, replaced or unmounted during the backup", f.folder.root)}
	}
	return err
}

// resume reads what the folder holds. If its last chain is damaged, a new one begins.
func (f *follower) resume(ctx context.Context) error {
	f.stopMerge()
	states, _, err := f.folder.list()
	if err != nil {
		return err
	}
	if err := f.checkOwner(states); err != nil {
		return err
	}
	// An earlier follower may have been killed before it flushed its last name, or the folder's own.
	if err := disk.At(f.folder.root).FlushPath(f.folder.root); err != nil {
		return err
	}
	if err := vfs.Ignore(f.folder.fs.Remove(f.folder.path(partialMerge)), fs.ErrNotExist); err != nil {
		return err
	}
	held, c := new(manifest), chain{}
	if len(states) > 0 {
		f.number = max(f.number, states[len(states)-1].number)
		c, err = f.folder.chainTo(ctx, states)
		if err == nil {
			_, err = f.folder.readChain(ctx, c, io.Discard, held, everything)
		}
	}
	if err := ctx.Err(); err != nil {
		held.close()
		return err
	}
	if err != nil {
		f.store.Logger.Error("the backup starts a new chain, as its last one cannot be read", "folder", f.folder.root, "error", err)
		held.close()
		c = chain{}
	}
	f.manifest, f.chain = held, c
	return nil
}

// forgetManifest has the next round read the folder again.
func (f *follower) forgetManifest() {
	f.manifest.close()
	f.manifest = nil
}

// checkOwner refuses a folder whose newest sound header is from another store.
func (f *follower) checkOwner(states []state) error {
	for _, s := range slices.Backward(states) {
		h, err := f.folder.header(s)
		switch {
		case errors.Is(err, disk.ErrDamaged):
			continue
		case errors.Is(err, store.ErrFormat):
			return refusal{err}
		case err != nil:
			return err
		case h.Store != f.id:
			return refusal{fmt.Errorf("%s holds the backup of another store, which was in %s; name a new folder", f.folder.root, h.Path)}
		case f.isCopyOf(h.Path):
			return refusal{fmt.Errorf("%s holds the backup of %s, and %s is a copy of that; name a new folder, or move the original away", f.folder.root, h.Path, f.store.Dir.Root)}
		}
		f.origin = h.Origin
		f.running.earlier += max(0, h.Running-f.running.read())
		break
	}
	return nil
}

// isCopyOf reports whether another directory holds a store with the same ID as the follower's.
func (f *follower) isCopyOf(path string) bool {
	other, err := store.DirAt(path)
	if err != nil {
		return false
	}
	id, idErr := idOf(other)
	theirs, theirErr := other.FS.Stat(other.Root)
	ours, ourErr := f.store.Dir.FS.Stat(f.store.Dir.Root)
	return errors.Join(idErr, theirErr, ourErr) == nil && id == f.id && theirs.ID != ours.ID
}

// archiveChanges writes the next archive, unless nothing has changed.
func (f *follower) archiveChanges(ctx context.Context, scan bool) error {
	began, upTo := time.Now(), timeOf(f.store.Now())
	var next state
	inc := &increment{store: f.store, manifest: f.manifest, present: new(manifest)}
	defer inc.close()
	inc.create = func() (*archiveFile, error) { return f.folder.create(partialArchive, f.headerFor(next)) }
	w := &walk{store: f.store, id: f.id, out: inc, meter: new(store.Meter), wanted: everything, unchanged: inc.unchanged}

	var changed [][]disk.Version
	settingsChanges := f.store.Dir.SettingsChanges()
	past, err := w.run(ctx, func() (s snapshot, err error) {
		if !scan {
			changed, scan, err = f.changedKeys(ctx)
		}
		s = snapshotOf(changed)
		if scan && err == nil {
			s, err = f.wholeStore(ctx, w)
		} else if err == nil && len(changed) == 0 && settingsChanges == f.settingsChanges {
			err = errIdle
		}
		inc.whole, next = scan, newState(f.number+1, timeOf(f.store.Now()))
		return s, err
	})
	if errors.Is(err, errIdle) {
		f.upTo = upTo
		return nil
	}
	if err == nil {
		err = inc.findRemoved(changed)
	}
	looking := time.Since(began) - inc.reading
	if err == nil {
		err = f.checkPlaces() // or files may be missing only because the store has gone
	}
	if err == nil && inc.removed.added > 0 {
		err = inc.open()
	}
	if err != nil && inc.archive != nil {
		return errors.Join(err, inc.archive.discard())
	} else if err != nil {
		return err
	}
	if inc.archive != nil {
		next.hasBase = len(f.chain.states) == 0
		if err := inc.archive.publish(next.file(), past, &inc.removed); err != nil {
			if _, statErr := f.folder.fs.Lstat(f.folder.path(next.file())); !errors.Is(statErr, fs.ErrNotExist) {
				f.forgetManifest() // only the folder can tell whether the archive counts
			}
			return err
		}
		f.advance(next, inc)
	}
	if scan {
		f.manifest, inc.present = inc.present, f.manifest
	} else if err := f.manifest.update(inc.present, &inc.removed); err != nil {
		f.forgetManifest()
		return err
	}
	f.upTo, f.settingsChanges = upTo, settingsChanges
	if scan {
		f.nextScan = time.Now().Add(max(2*f.opts.Interval, min(scanRest*looking, maxScanRest)))
	}
	return nil
}

// After a scan, the follower waits this many times as long as that took, up to a limit.
const (
	scanRest    = 50
	maxScanRest = 10 * time.Minute
)

// errIdle ends a walk that has nothing to do.
var errIdle = errors.New("nothing has changed")

func (f *follower) headerFor(s state) header {
	h := header{Time: s.time, Name: s.name, Origin: cmp.Or(f.origin, s.name), Store: f.id, Path: f.store.Dir.Root, Running: f.running.read()}
	if len(f.chain.states) > 0 {
		h.Previous = f.chain.last().name
	}
	return h
}

// advance records an archive that has been published.
func (f *follower) advance(s state, inc *increment) {
	f.origin = inc.archive.header.Origin
	f.number, f.chain.states = s.number, append(f.chain.states, s)
	if s.hasBase {
		f.chain.baseSize = inc.archive.sum.Size
	} else {
		f.chain.increments += inc.archive.sum.Size
	}
}

// wholeStore returns a snapshot of every key. The feed starts before it, and so may repeat some changes.
func (f *follower) wholeStore(ctx context.Context, w *walk) (snapshot, error) {
	if f.feed == nil {
		s, err := w.listStore(ctx)
		if err != nil {
			return nil, err
		}
		if f.large = f.large || w.listing.Added > MaxWatchedFiles; f.large {
			f.skipChanges(ctx, w.listing.Pos)
			return s, nil
		}
		w.listing.Close()
		f.feed = f.store.Catalog.Subscribe(catalog.Range{})
		f.feed.WatchFolders()
	}
	if err := f.feed.Snapshot(ctx, nil); err != nil {
		return nil, err
	}
	return w.listStore(ctx)
}

// changedKeys returns the versions of the keys that have changed since the last round, as they were
// at one point in the log. If the feed has missed records, it asks for a scan instead.
func (f *follower) changedKeys(ctx context.Context) (changed [][]disk.Version, scan bool, err error) {
	if f.feed == nil {
		return f.loggedKeys(ctx)
	}
	changes, err := f.feed.Take(ctx)
	if err != nil || f.feed.Unordered || len(changes) > 0 && changes[0].Name == "" {
		return nil, true, err
	}
	met := map[disk.Key]bool{}
	for _, last := range slices.Backward(changes) {
		if met[last.Key] {
			continue
		}
		met[last.Key] = true
		versions, err := f.store.Catalog.Versions(ctx, last.Key)
		if err != nil {
			return nil, false, err
		}
		// Later versions belong to the next round, with the rest of their batches.
		versions = slices.DeleteFunc(versions, func(v disk.Version) bool {
			return v.Time > last.Time || v.Time == last.Time && v.Ext >= last.Ext
		})
		changed = append(changed, append(versions, last.Version))
	}
	return changed, false, nil
}
