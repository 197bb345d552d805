package disk

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Draft is a small value's file that has no version's name yet. Its content is
// also in the log, so nothing depends on it.
type Draft struct {
	dir      *Dir
	folder   Folder
	nameless vfs.File // or else
	temp     string   // its path; both are unset once it is gone
	retired  uint32   // Page.Retired when it was made
	session  uint64   // and Page.Session
}

// openDrafts counts the process's nameless drafts, each of which holds a descriptor.
var openDrafts atomic.Int64

// Draft writes data to a new file in the folder f.
func (d *Dir) Draft(f Folder, data []byte) (draft *Draft, err error) {
	err = d.InFolder(f, func() error {
		if len(data) > 0 { // to cover the spare's byte
			draft = d.takeSpare(f)
			if draft != nil {
				return draft.fill(data)
			}
		}
		draft = d.newDraft(f)
		if draft.openNameless() == nil {
			return draft.fill(data)
		}
		return draft.makeNamed(data) // which may still work, or else fails for the same reason
	})
	if err != nil {
		return nil, err
	}
	return draft, nil
}

func (d *Dir) newDraft(f Folder) *Draft {
	return &Draft{dir: d, folder: f, retired: d.Page().Retired.Load(), session: d.Page().Session.Load()}
}

func (d *Dir) namelessFits() bool {
	return !d.noNameless.Load() && openDrafts.Load() < int64(vfs.DescriptorShare())
}

func (draft *Draft) openNameless() (err error) {
	d := draft.dir
	if !d.namelessFits() {
		return errors.ErrUnsupported
	}
	draft.nameless, err = d.FS.CreateNameless(d.FolderPath(draft.folder), d.Perm)
	if err == nil {
		openDrafts.Add(1)
	} else if errors.Is(err, errors.ErrUnsupported) {
		d.noNameless.Store(true)
	}
	return err
}

// fill writes a nameless draft's content, or discards the draft.
func (draft *Draft) fill(data []byte) error {
	_, err := draft.nameless.WriteAt(data, 0)
	if err != nil {
		draft.Discard()
	}
	return err
}

func (draft *Draft) makeNamed(data []byte) error {
	d := draft.dir
	temp := d.In(draft.folder, d.tempName())
	file, err := d.FS.Create(temp, d.Perm)
	if err != nil {
		return err
	}
	draft.temp = temp
	_, err = file.WriteAt(data, 0)
	if err = errors.Join(err, file.Close()); err != nil {
		draft.Discard()
	}
	return err
}

// Suspect reports whether the draft's content may have been lost without the next
// checkpoint's knowledge. A flush of the whole file system may have failed, or the
// checkpoint may fall to a process that opened the store too late to hear of a failure.
func (draft *Draft) Suspect() bool {
	p := draft.dir.Page()
	return p.Suspect.Load() > draft.retired || p.Session.Load() != draft.session
}

// Publish gives the draft the name of v. A name that is taken is left as it is:
// an earlier attempt got this far.
func (draft *Draft) Publish(v Version) error {
	d := draft.dir
	if draft.nameless != nil {
		_ = draft.nameless.SetModTime(time.Unix(0, v.Time)) // see stamp
		err := draft.nameless.Link(d.Path(v))
		if errors.Is(err, errors.ErrUnsupported) {
			d.noNameless.Store(true)
		}
		return vfs.Ignore(err, fs.ErrExist)
	}
	d.stamp(draft.temp, v)
	err := d.FS.Rename(draft.temp, d.Path(v))
	if err == nil {
		draft.temp = ""
	}
	return vfs.Ignore(err, fs.ErrExist)
}

// stamp marks a file as ours; see [Version.Untouched]. Failing to costs only a
// minute's delay in collecting what the file supersedes.
func (d *Dir) stamp(path string, v Version) {
	if f, err := d.FS.OpenRW(path); err == nil {
		_ = f.SetModTime(time.Unix(0, v.Time))
		_ = f.Close()
	}
}

// Discard frees whatever is left of the draft. GC clears up after a failure.
func (draft *Draft) Discard() {
	if draft.nameless != nil {
		_ = draft.nameless.Close()
		openDrafts.Add(-1)
	} else if draft.temp != "" {
		_ = draft.dir.dropTemp(draft.temp)
	}
	draft.nameless, draft.temp = nil, ""
}

// Place makes the file of v from data, unless its name is taken.
func (d *Dir) Place(v Version, data []byte) error {
	place := func() error {
		draft, err := d.Draft(v.Folder(), data)
		if err != nil {
			return err
		}
		defer draft.Discard()
		return draft.Publish(v)
	}
	return d.WithReserve(func() error {
		err := d.InFolder(v.Folder(), place)
		if errors.Is(err, errors.ErrUnsupported) {
			return place() // with a name, this time
		}
		return err
	})
}

// Spool streams a large value into a temporary file in the folder f, and returns
// its name once file and name are durable. The log then only refers to it.
func (d *Dir) Spool(ctx context.Context, f Folder, r io.Reader) (temp string, err error) {
	var file vfs.File
	temp = d.tempName()
	err = d.InFolder(f, func() (err error) {
		file, err = d.FS.Create(d.In(f, temp), d.Perm)
		return err
	})
	if err != nil {
		return "", err
	}
	filled := false
	defer func() {
		if !filled { // r has panicked, and GC clears up after a failure
			_ = file.Close()
			_ = d.DropSpooled(f, temp)
		}
	}()
	_, err = vfs.Fill(ctx, file, r)
	filled = true
	if err == nil {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err == nil {
		var path FlushSet
		path.AddFolder(f)
		err = d.Flush(&path)
	}
	if err != nil {
		return "", errors.Join(err, d.DropSpooled(f, temp))
	}
	return temp, nil
}

// PublishSpooled gives a spooled file the name of v. It keeps its old name too,
// until [Dir.DropSpooled]: not every file system renames atomically across a
// power cut, and this is the value's only copy.
func (d *Dir) PublishSpooled(v Version, temp string) error {
	from, to := d.In(v.Folder(), temp), d.Path(v)
	if _, err := d.FS.Lstat(to); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	d.stamp(from, v)
	return d.WithReserve(func() error {
		err := d.FS.Link(from, to)
		if errors.Is(err, errors.ErrUnsupported) {
			err = d.FS.Rename(from, to)
		}
		return err
	})
}

// DropSpooled removes a spooled file's temporary name.
func (d *Dir) DropSpooled(f Folder, temp string) error {
	return d.dropTemp(d.In(f, temp))
}

func (d *Dir) dropTemp(path string) error {
	err := vfs.Ignore(d.FS.Remove(path), fs.ErrNotExist)
	if err == nil {
		d.abandoned.forget(filepath.Base(path))
	} else {
		d.Abandon(filepath.Base(path))
	}
	return err
}
