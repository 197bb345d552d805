package backup

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/diskmap"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// List has the checksum of each of a backup's files, by its path within the backup, in bounded
// memory. A nil list is empty, and takes nothing.
type List struct {
	// The keys have forward slashes. A value is the CRC and the size, or else empty once the file has been read.
	files diskmap.Map
	added int
}

// add lists a file, unless it is one of the store's own records.
func (l *List) add(name string, sum disk.Checksum) error {
	if l == nil || isMeta(name) {
		return nil
	}
	return l.put(name, sum)
}

func (l *List) put(name string, sum disk.Checksum) error {
	l.added++
	value := binary.LittleEndian.AppendUint32(make([]byte, 0, 16), sum.CRC)
	return l.files.Put(filepath.ToSlash(name), string(binary.AppendUvarint(value, uint64(sum.Size))))
}

func checksumIn(value string) disk.Checksum {
	data := []byte(value)
	size, _ := binary.Uvarint(data[4:])
	return disk.Checksum{CRC: binary.LittleEndian.Uint32(data), Size: int64(size)}
}

// Get returns a file's checksum.
func (l *List) Get(name string) (sum disk.Checksum, listed bool, err error) {
	if l == nil {
		return sum, false, nil
	}
	value, _, err := l.files.Get(filepath.ToSlash(name))
	if value == "" {
		return sum, false, err
	}
	return checksumIn(value), true, err
}

// Remove takes a file off the list once it has been read.
func (l *List) Remove(name string) error {
	if l == nil {
		return nil
	}
	return l.files.Put(filepath.ToSlash(name), "")
}

// Each calls visit with the names in order.
func (l *List) Each(visit func(name string) error) error {
	if l == nil {
		return nil
	}
	return l.files.Each(func(name, value string) error {
		if value == "" {
			return nil
		}
		return visit(filepath.FromSlash(name))
	})
}

// Close frees the list.
func (l *List) Close() {
	if l != nil {
		l.files.Close()
	}
}

// ReadList returns a backup's list, which the caller closes. It returns nil for a backup that has
// none, and for one that has been opened for writing, which has made it a store.
func ReadList(d *disk.Dir) (*List, error) {
	path := d.Meta(disk.BackupList)
	file, err := d.FS.Open(path)
	if err != nil {
		return nil, vfs.Ignore(err, fs.ErrNotExist)
	}
	defer file.Close() //nolint:errcheck // it is only read
	info, statErr := file.Stat()
	if written, err := d.HasHadWriter(); written || cmp.Or(statErr, err) != nil {
		return nil, cmp.Or(statErr, err)
	}
	list := new(List)
	err = parseList(io.NewSectionReader(file, 0, info.Size), list.put)
	if err == nil {
		return list, nil
	}
	list.Close()
	if errors.As(err, new(badList)) {
		err = &disk.DamageError{Path: path, Err: err}
	}
	return nil, err
}

// Compare returns a [disk.DamageError] if a file of the backup at root is listed with another checksum.
func (l *List) Compare(root, name string, got disk.Checksum) error {
	want, listed, err := l.Get(name)
	if !listed {
		return err
	}
	return compare(root, name, want, got)
}

func compare(root, name string, want, got disk.Checksum) error {
	if got == want {
		return nil
	}
	cause := disk.ErrChecksum
	if got.Size != want.Size {
		cause = fmt.Errorf("it has %d bytes, and was backed up with %d", got.Size, want.Size)
	}
	return &disk.DamageError{Path: vfs.Join(root, name), Err: cause}
}

func missing(root, name string) error {
	return &disk.DamageError{Path: vfs.Join(root, name), Err: errors.New("it is missing from the backup")}
}

// Verify is [List.Compare] that reads the file. A missing file is damage too.
func (l *List) Verify(ctx context.Context, d *disk.Dir, name string) error {
	sum, err := checksumAt(ctx, d.FS, vfs.Join(d.Root, name))
	if errors.Is(err, fs.ErrNotExist) {
		return missing(d.Root, name)
	} else if err != nil {
		return err
	}
	return l.Compare(d.Root, name, sum)
}

func checksumAt(ctx context.Context, fsys vfs.FS, path string) (sum disk.Checksum, err error) {
	f, err := fsys.Open(path)
	if err != nil {
		return sum, err
	}
	info, err := f.Stat()
	if err == nil {
		sum, err = disk.ReadChecksum(ctx, f, info.Size)
	}
	return sum, errors.Join(err, f.Close())
}
