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
	nameless vfs.File // or else
	temp     string   // its path; both are unset once it is gone
	retired  uint32   // Page.Retired when it was made
}

// openDrafts counts the process's nameless drafts, each of which holds a descriptor.
var openDrafts atomic.Int64

// Draft writes data to a new file in the folder f.
func (d *Dir) Draft(f Folder, data []byte) (*Draft, error) {
	draft := &Draft{dir: d, retired: d.Page().Retired.Load()}
	var file vfs.File
	err := d.InFolder(f, func() (err error) {
		if !d.noNameless.Load() && openDrafts.Load() < int64(vfs.DescriptorShare()) {
			if file, err = d.FS.CreateNameless(d.FolderPath(f), d.Perm); !errors.Is(err, errors.ErrUnsupported) {
				return err
			}
			d.noNameless.Store(true)
		}
		draft.temp = d.In(f, d.tempName())
		file, err = d.FS.Create(draft.temp, d.Perm)
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(data) > 0 {
		_, err = file.WriteAt(data, 0)
	}
	if draft.temp == "" {
		draft.nameless = file
		openDrafts.Add(1)
	} else {
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		draft.Discard()
		return nil, err
	}
	return draft, nil
}

// Suspect reports whether a failed flush of the whole file system may have taken
// the draft's content, which no checkpoint would then know to write again.
func (draft *Draft) Suspect() bool { return draft.dir.Page().Suspect.Load() > draft.retired }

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
	if _, err = vfs.Fill(ctx, file, r); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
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
