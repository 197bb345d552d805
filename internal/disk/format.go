package disk

import (
	"io/fs"
	"strings"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// FormatFile names a store's format. Format is what it says in a store that this release has written.
const (
	FormatFile = "format"
	Format     = "fsjournal 2"
)

// ReadFormat returns what the format file says, and whether there is one.
func (d *Dir) ReadFormat() (text string, exists bool, err error) {
	content, err := vfs.ReadText(d.FS, d.Meta(FormatFile))
	return strings.TrimSpace(string(content)), err == nil, vfs.Ignore(err, fs.ErrNotExist)
}
