package listing

import (
	"errors"
	"io/fs"
	"sync"
	"syscall"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/lockfile"
)

const (
	// A delta of more changes goes into a new table. Every reader loads the whole delta.
	maxDelta = 1 << 13
	// While the folder keeps changing there is no reader, and only memory limits the delta.
	maxBusyDelta = 1 << 16
	// busyUpdateEvery is how often the changes of such a folder are taken from its tracker.
	busyUpdateEvery = 500 * time.Millisecond
)

var errStopped = errors.New("the listing is no longer kept")

// keeper keeps one folder's stored listing current. It holds that listing's lock.
//
// A purge removes a key's files and then the listings. So that no name comes back, a keeper writes only to
// a file that it had created or opened before it last read the folder's changes.
type keeper struct {
	dir  *disk.Dir
	path disk.ListingPath
	lock *lockfile.Lock
	quit chan struct{}

	mu       sync.Mutex
	folder   tracked
	folderID vfs.ID
	listing  *Listing // nil once it has stopped
	file     vfs.File // which holds the listing's table
	stored   vfs.Info // the folder's stat that the file has
	updated  time.Time
	pause    time.Duration // which leaves most of the time to writes
}

// newKeeper takes over a folder's stored listing. If that is not current, it lists the folder or else fails.
func newKeeper(d *disk.Dir, id disk.Folder, orList bool) (*keeper, error) {
	k := &keeper{dir: d, path: d.Listing(id), quit: make(chan struct{})}
	if _, err := d.FS.Lstat(string(k.path)); err != nil && !orList {
		return nil, err
	}
	tracker, err := d.FS.Track(d.FolderPath(id))
	if err != nil {
		return nil, err
	}
	k.folder = tracked{tracker, id}
	if err := k.start(orList); err != nil {
		k.stop()
		return nil, err
	}
	return k, nil
}

func (k *keeper) start(orList bool) (err error) {
	d := k.dir
	if err := vfs.Ignore(d.FS.Mkdir(d.Meta(disk.ListingsFolder), d.Perm), fs.ErrExist); err != nil {
		return err
	}
	if k.lock, err = lockfile.Try(k.path.Lock(), lockfile.Exclusive); err != nil {
		return err
	}
	// The tracker began before this stat, and so reports all that a listing with this stat lacks.
	info, err := k.folder.Stat(false)
	if err != nil {
		return err
	}
	k.folderID = info.ID
	if k.file, err = d.FS.OpenRW(string(k.path)); err == nil {
		k.listing, err = read(d, k.file, k.folder.id, info)
	}
	if err == nil || !orList {
		k.stored = info
		return err
	}
	if err := d.RemoveListing(k.path); err != nil {
		return err
	}
	removeOutdated(d)
	if err := k.replace(info, k.folder.list); err != nil {
		return err
	}
	return k.save()
}

// removeOutdated removes the listings from before the machine started, whose folders may be long gone.
func removeOutdated(d *disk.Dir) {
	paths, _ := d.Listings() // they only take up space
	for path := range paths {
		if file, err := d.FS.Open(string(path)); err == nil {
			_, err = readHeader(d, file)
			if _ = file.Close(); errors.Is(err, errOtherBoot) {
				_ = d.FS.Remove(string(path))
			}
		}
	}
}

// replace starts a new file, which fill takes over. The file has no header yet.
func (k *keeper) replace(folder vfs.Info, fill func(storage) (*Listing, error)) error {
	d := k.dir
	// Once a person has removed the lock file, another writer may keep the listing.
	if named, err := d.FS.Lstat(k.path.Lock()); err != nil || named.ID != k.lock.ID() {
		return errors.Join(err, errStopped)
	}
	// A listing is smaller than its folder, and must not take the room that writes need.
	if space, err := d.FS.Space(d.MetaPath()); err != nil || space.FreeBytes < 2*folder.Size {
		return errors.Join(err, syscall.ENOSPC)
	}
	if err := vfs.Ignore(d.FS.Remove(k.path.Temp()), fs.ErrNotExist); err != nil {
		return err
	}
	file, err := d.FS.Create(k.path.Temp(), d.Perm)
	if err != nil {
		return err
	}
	// A purge does not reach a folder that has been moved away, whose names must therefore not be stored again.
	if named, err := d.StatFolder(k.folder.id); err != nil || named.ID != k.folderID {
		return errors.Join(err, errStale, file.Close(), d.FS.Remove(k.path.Temp()))
	}
	l, err := fill(file)
	if err != nil {
		return errors.Join(err, d.FS.Remove(k.path.Temp()))
	}
	if k.listing != nil {
		k.listing.Close()
	}
	k.listing, k.file, k.stored = l, file, vfs.Info{}
	// Renaming over the old file would have ext4 write the new one to the disk at once.
	if err := vfs.Ignore(d.FS.Remove(string(k.path)), fs.ErrNotExist); err != nil {
		return err
	}
	return vfs.Ignore(d.FS.Rename(k.path.Temp(), string(k.path)), fs.ErrNotExist) // a purge may have taken it
}

// compact returns the present listing, as a table without a delta in a file that it takes over.
func (k *keeper) compact(file storage) (*Listing, error) {
	err := k.folder.update(k.listing)
	l := new(Listing)
	if err == nil {
		l.table, err = writeTable(file, k.listing.records)
	}
	if err == nil && k.listing.Damaged() {
		err = errDamaged
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return l, nil
}

// hasName reports whether the keeper's file is still the stored listing.
func (k *keeper) hasName() bool {
	own, err := k.file.Stat()
	named, nameErr := k.dir.FS.Lstat(string(k.path))
	return err == nil && nameErr == nil && own.ID == named.ID
}

// save stores the listing with the folder's present stat, unless that changes meanwhile.
func (k *keeper) save() error {
	// Every change up to this stat is reported by the update below, and every later one alters the stat.
	info, err := k.folder.Stat(true)
	if err != nil {
		return err
	}
	now, err := k.folder.Stat(false)
	quiet := now == info
	if err != nil || !quiet && time.Since(k.updated) < busyUpdateEvery {
		return err
	}
	k.updated = time.Now()
	defer func() { k.pause = min(8*time.Since(k.updated), busyUpdateEvery) }()
	if err := k.folder.update(k.listing); err != nil {
		return err
	}
	if size := len(k.listing.delta); size > maxBusyDelta || quiet && (size > maxDelta || !k.hasName()) {
		if err := k.replace(now, k.compact); err != nil {
			return err
		}
	}
	if !quiet || info == k.stored {
		return nil
	}
	k.stored = info
	return k.listing.store(k.dir, k.file, k.folder.id, info)
}

// run saves after each change, until the keeper stops.
func (k *keeper) run() {
	for {
		select {
		case <-k.quit:
			return
		case <-k.folder.Changed():
		}
		var pause time.Duration
		_ = k.use(func() error { // it has stopped after a failure
			err := k.save()
			pause, k.pause = k.pause, 0
			return err
		})
		select {
		case <-k.quit:
		case <-time.After(pause):
		}
	}
}

// use calls work unless the keeper has stopped, and stops it if that fails.
func (k *keeper) use(work func() error) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.listing == nil {
		return errStopped
	}
	err := work()
	if err != nil {
		if k.listing.Damaged() {
			_ = k.dir.RemoveListing(k.path) // or else each reader finds the damage
		}
		k.stop()
	}
	return err
}

func (k *keeper) stop() {
	close(k.quit)
	k.folder.Close()
	if k.listing != nil {
		k.listing.Close()
		k.listing = nil
	}
	if k.lock != nil {
		_ = k.lock.Release() // which closes its file in any case
	}
}

func (k *keeper) stopped() bool {
	select {
	case <-k.quit:
		return true
	default:
		return false
	}
}

// current returns the folder's present listing, if the keeper's folder is the one with this stat.
func (k *keeper) current(info vfs.Info) (l *Listing, err error) {
	err = k.use(func() error {
		if info.ID != k.folderID {
			return errStale
		}
		if err := k.folder.update(k.listing); err != nil {
			return err
		}
		l = k.listing.share()
		return nil
	})
	return l, err
}

// finish saves for the last time, and stops the keeper.
func (k *keeper) finish() {
	_ = k.use(func() error { return errors.Join(k.save(), errStopped) }) // the next writer lists the folder
}
