package disk

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// shortName is the longest name that every file system takes; eCryptfs sets it.
// A path of that length is never too long either.
const shortName = 143

// CheckName returns an error if the system would refuse to name a file of the key.
// A record that cannot be applied must not reach the log.
func (d *Dir) CheckName(k Key, ext string, ttl time.Duration) error {
	if runtime.GOOS == "darwin" && strings.ContainsFunc(k.Leaf(), func(r rune) bool { return r >= utf8.RuneSelf }) {
		// APFS refuses some code points, but only when a name is made. GC removes this one.
		if err := d.InFolder(k.Folder(), func() error { return vfs.Touch(d.FS, d.LockPath(k), d.Perm) }); err != nil {
			return err
		}
	}
	if len(ext) < len(keys.Deleted) {
		ext = keys.Deleted // or the key could be stored and never deleted
	}
	path := d.Path(Version{Key: k, Ext: ext, TTL: ttl})
	if len(path) <= shortName {
		return nil
	}
	_, err := d.bare.Lstat(path)
	if errors.Is(err, syscall.ENAMETOOLONG) {
		return &keys.Error{Part: "key", Value: k.Name, Reason: fmt.Sprintf("this system does not allow its file's path of %d bytes", len(path))}
	}
	return nil // any other failure is met again, and explained, when the file is made
}
