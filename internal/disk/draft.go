package disk

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// openDrafts counts the process's nameless drafts, each of which holds a descriptor.
var openDrafts atomic.Int64

func (d *Dir) newDraft() *Draft {
	return &Draft{dir: d, retired: d.Page().Retired.Load(), session: d.Page().Session.Load()}
}

func (draft *Draft) openNameless(f Folder) (err error) {
	d := draft.dir
	if d.noNameless.Load() || openDrafts.Load() >= int64(vfs.DescriptorShare()) {
		return errors.ErrUnsupported
	}
	draft.nameless, err = d.FS.CreateNameless(d.FolderPath(f), d.Perm)
	if err == nil {
		openDrafts.Add(1)
	} else if errors.Is(err, errors.ErrUnsupported) {
		d.noNameless.Store(true)
	}
	return err
}

// fill writes a nameless draft's content, or discards the draft.
func (draft *Draft) fill(data []byte) error {
	if _, err := draft.nameless.WriteAt(data, 0); err != nil {
		draft.Discard()
		return err
	}
	draft.sum = checksumOf(data)
	return nil
}

// Stamp gives a nameless draft its checksum and the time of v. [Draft.Publish] does that too,
// so this serves only to do it before the flush of the log.
func (draft *Draft) Stamp(v Version) error {
	if draft.nameless == nil || draft.stamped {
		return nil
	}
	recordChecksum(draft.nameless, draft.sum)
	err := unlessRefused(draft.nameless.SetModTime(time.Unix(0, v.Time)))
	draft.stamped = err == nil
	return err
}

func (draft *Draft) makeNamed(f Folder, data []byte) error {
	d := draft.dir
	temp := d.In(f, d.TempName())
	file, err := d.FS.Create(temp, d.Perm)
	if err != nil {
		return err
	}
	draft.temp = temp
	_, err = file.WriteAt(data, 0)
	if err == nil {
		recordChecksum(file, checksumOf(data))
	}
	err = errors.Join(err, file.Close())
	if err != nil {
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
		if err := draft.Stamp(v); err != nil {
			return err
		}
		err := draft.nameless.Link(d.Path(v))
		if errors.Is(err, errors.ErrUnsupported) {
			d.noNameless.Store(true)
		}
		return vfs.Ignore(err, fs.ErrExist)
	}
	return vfs.Ignore(draft.moveTo(v, d.FS.Rename), fs.ErrExist)
}

// moveTo turns the draft's temporary name into that of v.
func (draft *Draft) moveTo(v Version, move func(from, to string) error) error {
	if err := draft.dir.setVersionTime(draft.temp, v); err != nil {
		return err
	}
	err := move(draft.temp, draft.dir.Path(v))
	if err == nil {
		draft.temp = ""
	}
	return err
}

// setVersionTime marks a file as the store's own; see [Version.Untouched]. Recovery
// relies on that, so a file does not get its name after a failure.
func (d *Dir) setVersionTime(path string, v Version) error {
	return unlessRefused(d.FS.SetModTime(path, time.Unix(0, v.Time)))
}

// unlessRefused drops the error of a system that cannot give a file this modification
// time at all. The file then counts as a person's, which loses nothing.
func unlessRefused(err error) error {
	if vfs.IsRefusal(err) || errors.Is(err, syscall.ERANGE) || errors.Is(err, syscall.EOVERFLOW) {
		return nil
	}
	return err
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

func (d *Dir) dropTemp(path string) error {
	err := vfs.Ignore(d.FS.Remove(path), fs.ErrNotExist)
	if err == nil {
		d.abandoned.forget(filepath.Base(path))
	} else {
		d.Abandon(filepath.Base(path))
	}
	return err
}
