package disk

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum is the size and the CRC-32C of some content. The zero value is that of no content.
type Checksum struct {
	CRC  uint32
	Size int64
}

func checksumOf(data []byte) Checksum {
	return Checksum{crc32.Checksum(data, castagnoli), int64(len(data))}
}

// Write adds p to the content.
func (c *Checksum) Write(p []byte) (int, error) {
	c.CRC = crc32.Update(c.CRC, castagnoli, p)
	c.Size += int64(len(p))
	return len(p), nil
}

// summingWriter sums what [vfs.Fill] writes, which comes in order.
type summingWriter struct {
	file io.WriterAt // or nil
	sum  Checksum
}

func (w *summingWriter) WriteAt(p []byte, off int64) (int, error) {
	_, _ = w.sum.Write(p)
	if w.file == nil {
		return len(p), nil
	}
	return w.file.WriteAt(p, off)
}

// Fill is [vfs.Fill] that returns the checksum of what it wrote.
func Fill(ctx context.Context, f io.WriterAt, r io.Reader) (Checksum, error) {
	w := summingWriter{file: f}
	_, err := vfs.Fill(ctx, &w, r)
	return w.sum, err
}

// ReadChecksum reads the first size bytes of a file.
func ReadChecksum(ctx context.Context, f io.ReaderAt, size int64) (Checksum, error) {
	return Fill(ctx, nil, io.NewSectionReader(f, 0, size))
}

// attribute is what a version's file says about itself in its extended attribute.
type attribute struct {
	Checksum
	inode uint64

	adopted bool  // the file is a copy, or a person made or changed it
	modTime int64 // of an adopted file; any other has its version's time

	cameWithCopy bool // of an adopted file; see [Dir.CameWithCopy]

	hasOriginal bool
	original    Checksum // of what the store wrote
}

// The lengths of an attribute. Each form adds to the one before. One more byte after
// either of the last two says that the file came with a copy of the store.
const (
	ownAttr     = 20 // checksum, size, inode
	adoptedAttr = 28 // modification time
	editedAttr  = 40 // the original's checksum and size
)

func (a attribute) encode() []byte {
	le := binary.LittleEndian
	b := le.AppendUint32(make([]byte, 0, editedAttr+1), a.CRC)
	b = le.AppendUint64(le.AppendUint64(b, uint64(a.Size)), a.inode)
	if a.adopted {
		b = le.AppendUint64(b, uint64(a.modTime))
	}
	if a.adopted && a.hasOriginal {
		b = le.AppendUint64(le.AppendUint32(b, a.original.CRC), uint64(a.original.Size))
	}
	if a.adopted && a.cameWithCopy {
		b = append(b, 1)
	}
	return b
}

func decodeAttribute(b []byte) (a attribute, ok bool) {
	if len(b) == adoptedAttr+1 || len(b) == editedAttr+1 {
		a.cameWithCopy, b = true, b[:len(b)-1]
	}
	if len(b) != ownAttr && len(b) != adoptedAttr && len(b) != editedAttr {
		return a, false
	}
	le := binary.LittleEndian
	a.Checksum = Checksum{le.Uint32(b), int64(le.Uint64(b[4:]))}
	a.inode = le.Uint64(b[12:])
	if len(b) == ownAttr {
		a.hasOriginal, a.original = true, a.Checksum
		return a, true
	}
	a.adopted, a.modTime = true, int64(le.Uint64(b[ownAttr:]))
	if len(b) == editedAttr {
		a.hasOriginal, a.original = true, Checksum{le.Uint32(b[adoptedAttr:]), int64(le.Uint64(b[adoptedAttr+4:]))}
	}
	return a, true
}

// readAttribute takes a file system without attributes for a file without one.
func readAttribute(f vfs.File) (a attribute, ok bool, err error) {
	b, err := f.Attr()
	a, ok = decodeAttribute(b)
	return a, ok, vfs.Ignore(err, errors.ErrUnsupported)
}

// describes reports whether the file has exactly the recorded size and modification
// time. Other content is then damage, and not an edit.
func (a attribute) describes(v Version, info vfs.Info) bool {
	if a.adopted {
		return info.Size == a.Size && info.ModTime == a.modTime
	}
	return info.Size == a.Size && info.ModTime == v.Time
}

// recordChecksum marks a file as the store's own. If that fails, say for lack of
// space, the file is only unverified, and the write goes on.
func recordChecksum(f vfs.File, sum Checksum) {
	if info, err := f.Stat(); err == nil {
		_ = f.SetAttr(attribute{Checksum: sum, inode: info.ID.Inode}.encode())
	}
}
