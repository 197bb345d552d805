package disk

import (
	"strconv"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// Role is what a name in a folder is to the store.
type Role uint8

// The roles.
const (
	Foreign Role = iota // not ours
	VersionFile
	LockFile
	TempFile
	Subfolder
	SettingsFile
)

// Entry is a name in a folder. Its strings may share memory with many others.
type Entry struct {
	Role    Role
	Name    string
	Segment string        // a subfolder's, or the last of a version's or lock's key
	Time    int64         // of a version
	Ext     string        // of a version
	TTL     time.Duration // of a version
}

// Version returns the version that an entry of the folder f names.
func (e Entry) Version(f Folder) Version { return Version{f.Key(e.Segment), e.Time, e.Ext, e.TTL} }

// SettingsName is the file in a class's folder that holds its retention.
const SettingsName = ".retention.json"

// Classify says what a name of some kind in the folder f is.
func Classify(f Folder, name string, kind vfs.Kind) Entry {
	switch {
	case f.Class == "":
		if class, ok := keys.ParseFolder(name); ok && kind != vfs.Regular && keys.CheckClass(class) == nil {
			return Entry{Role: Subfolder, Name: name, Segment: class}
		}
	case kind == vfs.Dir:
		if segment, ok := keys.ParseFolder(name); ok && keys.Fits(f.Prefix, segment+"/") {
			return Entry{Role: Subfolder, Name: name, Segment: segment}
		}
	case kind == vfs.Regular:
		if file, ok := keys.ParseFile(name); ok && keys.Fits(f.Prefix, file.Leaf) {
			return Entry{VersionFile, name, file.Leaf, file.Time.UnixNano(), file.Ext, file.TTL}
		}
		if leaf, ok := keys.ParseLock(name); ok && keys.Fits(f.Prefix, leaf) {
			return Entry{Role: LockFile, Name: name, Segment: leaf}
		}
		if f.Prefix == "" && (name == SettingsName || name == SettingsName+".new") {
			return Entry{Role: SettingsFile, Name: name}
		}
		if _, ok := tempOwner(name); ok {
			return Entry{Role: TempFile, Name: name}
		}
	}
	return Entry{Name: name}
}

const (
	tempPrefix = ".tmp-"
	idLength   = 16
)

func tempOwner(name string) (id string, ok bool) {
	rest, ok := strings.CutPrefix(name, tempPrefix)
	id, number, _ := strings.Cut(rest, "-")
	_, err := strconv.ParseUint(number, 10, 64)
	return id, ok && err == nil && len(id) == idLength && strings.Trim(id, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}

// IsTemp reports whether name is that of one of our temporary files.
func IsTemp(name string) bool {
	_, ok := tempOwner(name)
	return ok
}
