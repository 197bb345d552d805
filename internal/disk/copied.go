package disk

import (
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// copiedFile has a fixed modification time, which a copy that keeps no times loses. The
// next writer sets it again, so its change time tells when the store arrived here.
const copiedFile = "copied"

var copiedFileTime = time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)

// NoteArrival records the present time, if the store is new or has been copied. A
// failure is ignored, since it only makes edits by hand look like files of a copy.
func (d *Dir) NoteArrival() {
	path := d.Meta(copiedFile)
	if !d.JustCopied() || vfs.Touch(d.FS, path, d.Perm) != nil {
		return
	}
	if classes, _ := d.Classes(); len(classes) > 0 {
		time.Sleep(kernelTick) // so that even the copy's last file is older
	}
	if d.FS.SetModTime(path, copiedFileTime) == nil && d.FS.SyncFile(path) == nil {
		_ = d.FS.SyncDir(d.MetaPath())
	}
}

// kernelTick is the longest that a kernel gives files the same timestamp.
const kernelTick = 20 * time.Millisecond

// arrival returns when a writer first opened the store here, if one has.
func (d *Dir) arrival() (t int64, ok bool) {
	marker, err := d.FS.Lstat(d.Meta(copiedFile))
	return marker.ChangeTime, err == nil && marker.ModTime == copiedFileTime.UnixNano()
}

// JustCopied reports whether the store is a copy that kept no times, and that no writer has opened.
func (d *Dir) JustCopied() bool {
	_, arrived := d.arrival()
	return !arrived
}

// CameWithCopy reports whether a file was last changed before the store arrived here.
// Its modification time then shows that the store was copied, not that it was edited.
func (d *Dir) CameWithCopy(v Version, file vfs.Info) bool {
	return d.JustCopied() || d.predatesArrival(v, file)
}

// EditedAt is [Version.EditedAt], but also 0 for a file that is known to have come with a
// copy of the store. Until a writer has opened the copy, that is not known of any file.
func (d *Dir) EditedAt(v Version, file vfs.Info) int64 {
	if v.Untouched(file) || d.predatesArrival(v, file) {
		return 0
	}
	return file.ModTime
}

func (d *Dir) predatesArrival(v Version, file vfs.Info) bool {
	t, arrived := d.arrival()
	if !arrived || t > time.Now().Add(time.Second).UnixNano() || file.ModTime >= t {
		return false
	}
	if file.ChangeTime < t {
		return true
	}
	// [Dir.Adopt] moves the change time, and so records the answer. A file whose record
	// cannot be read counts as edited, which loses nothing.
	var a attribute
	err := d.withFile(v, func(f vfs.File, _ vfs.Info) (err error) {
		a, _, err = readAttribute(f)
		return err
	})
	return err == nil && a.cameWithCopy && a.describes(v, file)
}
