package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

const listHeader = "# The files of this backup: CRC-32C, size and path. The last line covers the lines above it.\n"

// List has the checksum of each of a backup's files, by its path within the backup.
type List map[string]disk.Checksum

// add lists a file, unless it is one of the store's own records. A nil list takes nothing.
func (l List) add(name string, sum disk.Checksum) {
	if l != nil && !isMeta(name) {
		l[name] = sum
	}
}

func (l List) encode() []byte {
	text := []byte(listHeader)
	for _, name := range slices.Sorted(maps.Keys(l)) {
		text = fmt.Appendf(text, "%08x %d %q\n", l[name].CRC, l[name].Size, filepath.ToSlash(name))
	}
	return append(text, lastLine(text)...)
}

func lastLine(above []byte) []byte {
	var sum disk.Checksum
	_, _ = sum.Write(above)
	return fmt.Appendf(nil, "%08x %d end\n", sum.CRC, sum.Size)
}

func parseList(text []byte) (List, error) {
	end := bytes.LastIndexByte(bytes.TrimSuffix(text, []byte("\n")), '\n') + 1
	if !bytes.Equal(text[end:], lastLine(text[:end])) {
		return nil, errors.New("it is cut off, or does not match the checksum in its last line")
	}
	list := List{}
	for line := range strings.Lines(string(text[:end])) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		crcText, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		sizeText, quoted, _ := strings.Cut(rest, " ")
		crc, crcErr := strconv.ParseUint(crcText, 16, 32)
		size, sizeErr := strconv.ParseUint(sizeText, 10, 63)
		name, nameErr := strconv.Unquote(quoted)
		name = filepath.FromSlash(name)
		if errors.Join(crcErr, sizeErr, nameErr) != nil || !filepath.IsLocal(name) {
			return nil, fmt.Errorf("the line %.80q is not a checksum, a size and a path", line)
		}
		list[name] = disk.Checksum{CRC: uint32(crc), Size: int64(size)}
	}
	return list, nil
}

// ReadList returns a backup's list. It returns nil for a backup that has none, and
// for one that has been opened for writing, which has made it a store.
func ReadList(d *disk.Dir) (List, error) {
	text, err := vfs.ReadText(d.FS, d.Meta(disk.BackupList))
	if err != nil {
		return nil, vfs.Ignore(err, fs.ErrNotExist)
	}
	if written, err := d.HasHadWriter(); written || err != nil {
		return nil, err
	}
	list, err := parseList(text)
	if err != nil {
		return nil, &disk.DamageError{Path: d.Meta(disk.BackupList), Err: err}
	}
	return list, nil
}

// Compare returns a [disk.DamageError] if a file of the backup at root is listed with another checksum.
func (l List) Compare(root, name string, got disk.Checksum) error {
	want, listed := l[name]
	if !listed || got == want {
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
func (l List) Verify(ctx context.Context, d *disk.Dir, name string) error {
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
