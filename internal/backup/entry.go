package backup

import (
	"bytes"
	"context"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

const separator = string(filepath.Separator)

// entry is a file or a symbolic link on its way from a source to a sink.
type entry struct {
	name    string       // relative to the store
	info    vfs.Info     // a file in an archive has only a size and a modification time
	version disk.Version // zero unless the file is a version
	content io.Reader    // of a file
	file    io.ReaderAt  // the same content, if it can be read twice
	linkTo  string       // of a symbolic link
}

// sink takes the entries of a copy. It returns the checksum of each file, and need not read the
// content to know it.
type sink interface {
	add(ctx context.Context, e entry) (disk.Checksum, error)
}

// filter selects entries by name.
type filter func(name string) bool

func everything(string) bool { return true }

func (f filter) withoutError(name string) (bool, error) { return f(name), nil }

func inMemory(name string, data []byte, modTime int64) entry {
	return entry{name: name, info: vfs.Info{Size: int64(len(data)), ModTime: modTime}, content: bytes.NewReader(data), file: bytes.NewReader(data)}
}

// untouched reports whether the entry is a version that no person has made or edited.
func (e entry) untouched() bool { return e.version.Ext != "" && e.version.Untouched(e.info) }

// modTime returns the modification time without the rounding of file systems and archives.
func (e entry) modTime() int64 {
	if e.untouched() {
		return e.version.Time
	}
	return e.info.ModTime
}

func metaName(name string) string { return vfs.Join(disk.MetaFolder, name) }

func isMeta(name string) bool { return strings.HasPrefix(name, disk.MetaFolder+separator) }

// isSettings reports whether a file holds settings of the store or of a class.
func isSettings(name string) bool {
	_, rest, _ := strings.Cut(name, separator)
	return isMeta(name) || rest == disk.SettingsName
}

// versionNamed returns the version that a file's path within a store stands for, or the zero one.
func versionNamed(name string) disk.Version {
	var folder disk.Folder
	for {
		segment, rest, isFolder := strings.Cut(name, separator)
		kind := vfs.Regular
		if isFolder {
			kind = vfs.Dir
		}
		switch e := disk.Classify(folder, segment, kind); e.Role {
		case disk.Subfolder:
			folder, name = folder.Child(e.Segment), rest
		case disk.VersionFile:
			return e.Version(folder)
		default:
			return disk.Version{}
		}
	}
}

func timeOf(nanos int64) time.Time { return time.Unix(0, nanos).UTC() }

// Copied counts what a backup or a restore has written, other than settings.
type Copied struct {
	Files  int
	Bytes  int64
	Linked int
	Time   time.Time // of the archive that was restored
}

func (c *Copied) count(e entry) {
	if !isSettings(e.name) {
		c.Files++
		c.Bytes += e.info.Size
	}
}
