package check

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/fsjournal/fsjournal/internal/backup"
	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// content is what reading a version's file has shown.
type content struct {
	name     string // the file's path within its store
	info     vfs.Info
	sum      disk.Checksum
	verified bool  // it matches its own checksum, or the one in a backup's list
	fault    error // what is wrong with it
}

// readContent fails if the file cannot be read. The list is nil unless d is a backup.
func readContent(ctx context.Context, d *disk.Dir, list *backup.List, v disk.Version) (c content, err error) {
	if c.name, err = filepath.Rel(d.Root, d.Path(v)); err != nil {
		return c, err
	}
	plain, err := d.FS.Open(d.Path(v))
	if err != nil {
		return c, err
	}
	file := d.Verified(v, plain)
	defer file.Close() //nolint:errcheck // it is only read
	if c.info, err = file.Stat(); err != nil {
		return c, err
	}
	var data []byte
	parsed := c.info.Size <= codec.MaxValidated && (v.Ext == keys.Moved || codec.Structured(v.Ext))
	if parsed {
		data, err = vfs.ReadSized(file, c.info.Size)
		_, _ = c.sum.Write(data)
	} else {
		c.sum, err = disk.ReadChecksum(ctx, file, c.info.Size)
	}
	var listed bool
	if err == nil {
		_, listed, err = list.Get(c.name)
	}
	if listed {
		err = list.Compare(d.Root, c.name, c.sum)
	}
	if damage, ok := errors.AsType[*disk.DamageError](err); ok {
		c.fault = damage.Err
		return c, nil
	}
	c.verified = listed || file.Matched() || c.info.Size == 0
	if v.Ext == keys.Deleted && c.info.Size > 0 {
		c.fault = errors.New("a tombstone should be empty")
	} else if parsed {
		c.fault = malformed(v.Ext, data)
	}
	return c, err
}

func malformed(ext string, data []byte) error {
	if ext == keys.Moved {
		if key, _ := keys.Validate(string(data)); key == "" || key != string(data) {
			return errors.New("it should hold the new key")
		}
	} else if err := codec.Validate(ext, data); err != nil {
		return fmt.Errorf("it is not valid as .%s: %w", ext, err)
	}
	return nil
}
