// Package disk knows where everything lies in a store's directory, and makes
// the files there.
//
// A file is whole before it gets its name, and never takes the name of another.
// Nothing here is durable until [Dir.Flush], except where a function says so.
package disk

import (
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/lockfile"

	"github.com/fsjournal/fsjournal/internal/shm"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// MetaFolder holds all that is not a version or a key's lock.
const MetaFolder = ".fsjournal"

// Dir is a store's directory.
type Dir struct {
	FS   vfs.FS
	Root string
	Perm vfs.Perm
	// BeforeWrite, if set, is called about once a second for each existing folder that is about to get a file.
	BeforeWrite func(Folder, vfs.Info)

	bare    vfs.FS // FS without its guard
	failure atomic.Pointer[error]
	region  *shm.Region
	page    Page
	mapped  atomic.Pointer[vfs.Info] // the page's file, once that is mapped
	volume  *volume                  // nil unless OpenVolume has found one
	writer  *writer                  // nil until the Dir has a name among the writers

	ownFailure atomic.Pointer[TaskFailure] // see [Dir.NoteFailure]
	abandoned  abandoned
	reserve    reserve
	noNameless atomic.Bool
	foldersMu  sync.Mutex
	folders    verifiedFolders
}

// Meta returns the path of a file in the [MetaFolder].
func (d *Dir) Meta(name string) string {
	const separator = string(filepath.Separator)
	return d.Root + separator + MetaFolder + separator + name
}

// MetaPath returns the path of the [MetaFolder].
func (d *Dir) MetaPath() string { return vfs.Join(d.Root, MetaFolder) }

// FolderPath returns the path of a folder.
func (d *Dir) FolderPath(f Folder) string { return string(d.appendFolder(make([]byte, 0, 256), f)) }

func (d *Dir) appendFolder(path []byte, f Folder) []byte {
	path = append(path, d.Root...)
	if f.Class == "" {
		return path
	}
	path = append(append(path, filepath.Separator), keys.FolderName(f.Class)...)
	for rest := f.Prefix; rest != ""; {
		var segment string
		segment, rest, _ = strings.Cut(rest, "/")
		path = append(append(path, filepath.Separator), keys.FolderName(segment)...)
	}
	return path
}

// Path returns the path of a version's file.
func (d *Dir) Path(v Version) string {
	prefix, leaf := keys.Split(v.Name)
	path := append(d.appendFolder(make([]byte, 0, 256), Folder{v.Class, prefix}), filepath.Separator)
	return string(keys.File{Leaf: leaf, Time: time.Unix(0, v.Time), Ext: v.Ext, TTL: v.TTL}.AppendName(path))
}

// LockPath returns the path of a key's lock file.
func (d *Dir) LockPath(k Key) string { return d.In(k.Folder(), keys.LockName(k.Leaf())) }

// In returns the path of a name in a folder.
func (d *Dir) In(f Folder, name string) string {
	return string(append(append(d.appendFolder(make([]byte, 0, 256), f), filepath.Separator), name...))
}

// verifiedFolders spares most writes a look at their folders. It is dropped
// every second, whenever GC has removed a folder, and whenever deferred files have been made.
type verifiedFolders struct {
	set    map[Folder]bool
	room   map[Folder]int // for how many blocks [Dir.HasRoom] has found room
	prunes uint64
	made   uint64 // Page.Made
	since  time.Time
}

type reserve struct {
	mu    sync.Mutex
	large int // how many large files this process wants
}

// volume is the store's own file system, held open so as to hear of every write to
// it that fails.
type volume struct {
	vfs.Volume
	device uint64
}

type writer struct {
	id    string
	lock  atomic.Pointer[lockfile.Lock] // nil unless it has joined
	temps atomic.Uint64
}

// Draft is a small value's file that has no version's name yet. Its content is
// also in the log, so nothing depends on it.
type Draft struct {
	dir      *Dir
	nameless vfs.File // nil if it has a temporary name instead
	temp     string   // the path of that name; "" once the draft is published or discarded
	sum      Checksum // of a nameless draft
	stamped  bool     // see [Draft.Stamp]
	retired  uint32   // Page.Retired when it was made
	session  uint64   // and Page.Session
}

// Page returns the shared page. It is private and empty until it is mapped, and
// again once the Dir has failed. Only the log uses it directly.
func (d *Dir) Page() *Page { return &d.page }

// Mapped reports whether the shared page has been mapped.
func (d *Dir) Mapped() bool { return d.mapped.Load() != nil }
