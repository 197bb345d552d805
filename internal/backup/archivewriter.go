package backup

import (
	"archive/tar"
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
)

const archiveBuffer = 256 << 10

// archiveWriter is the sink that writes an archive.
type archiveWriter struct {
	header header
	buffer *bufio.Writer
	tar    *tar.Writer
	sum    disk.Checksum // of all that has been written
	list   List
	copied Copied
}

func newArchiveWriter(to io.Writer, h header) (*archiveWriter, error) {
	h.Version, h.Format = archiveVersion, disk.Format
	text, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	w := &archiveWriter{header: h, buffer: bufio.NewWriterSize(to, archiveBuffer)}
	w.tar = tar.NewWriter(io.MultiWriter(w.buffer, &w.sum))
	if err := w.writeMember(formatMember, []byte(firstFormat)); err != nil {
		return nil, err
	}
	return w, w.writeMember(headerMember, append(text, '\n'))
}

func (w *archiveWriter) add(ctx context.Context, e entry) (sum disk.Checksum, err error) {
	h := fileHeader(e.name, e.info.Size, e.modTime())
	if !e.untouched() && !isSettings(e.name) {
		h.Format = tar.FormatPAX // which keeps the nanoseconds that other files have in their names
		h.ModTime = timeOf(e.modTime())
	}
	w.copied.count(e)
	if e.linkTo != "" {
		h.Typeflag, h.Linkname = tar.TypeSymlink, e.linkTo
		return sum, w.tar.WriteHeader(h)
	}
	if err := w.tar.WriteHeader(h); err != nil {
		return sum, err
	}
	sum, err = disk.Fill(ctx, inOrder{w.tar}, e.content)
	if err != nil {
		return sum, err
	}
	return sum, w.list.add(e.name, sum)
}

// fileHeader rounds the time down, since tar warns of one in the future.
func fileHeader(name string, size, modTime int64) *tar.Header {
	seconds := timeOf(modTime).Truncate(time.Second)
	return &tar.Header{Typeflag: tar.TypeReg, Name: filepath.ToSlash(name), Size: size, Mode: int64(vfs.Private.FileMode()), ModTime: seconds}
}

// inOrder takes the writes of [disk.Fill], which come in order.
type inOrder struct{ io.Writer }

func (w inOrder) WriteAt(p []byte, _ int64) (int, error) { return w.Write(p) }

func (w *archiveWriter) beginMember(name string, size int64) error {
	return w.tar.WriteHeader(fileHeader(name, size, w.header.Time.UnixNano()))
}

func (w *archiveWriter) writeMember(name string, data []byte) error {
	if err := w.beginMember(name, int64(len(data))); err != nil {
		return err
	}
	_, err := w.tar.Write(data)
	return err
}

func (w *archiveWriter) writeList(member string, list *List) error {
	size, err := io.Copy(io.Discard, list.text())
	if err == nil {
		err = w.beginMember(member, size)
	}
	if err == nil {
		_, err = io.Copy(w.tar, list.text())
	}
	return err
}

// finish ends the archive. Only an increment has files that were removed.
func (w *archiveWriter) finish(past wal.Past, removed *List) error {
	defer w.list.Close()
	if err := w.writeList(listMember, &w.list); err != nil {
		return err
	}
	if removed != nil && removed.added > 0 {
		if err := w.writeList(removedMember, removed); err != nil {
			return err
		}
	}
	if w.header.isBase() {
		log := wal.EmptyFiles(past)
		for _, name := range slices.Sorted(maps.Keys(log)) {
			if err := w.writeMember(metaName(name), log[name]); err != nil {
				return err
			}
		}
	}
	if err := w.writeTrailer(past); err != nil {
		return err
	}
	if w.header.isBase() {
		if err := w.writeMember(formatMember, []byte(lastFormat)); err != nil {
			return err
		}
	}
	if err := w.tar.Close(); err != nil {
		return err
	}
	return w.buffer.Flush()
}

func (w *archiveWriter) writeTrailer(past wal.Past) error {
	if err := w.beginMember(trailerMember, trailerTimesSize+trailerSumSize); err != nil {
		return err
	}
	if _, err := fmt.Fprintf(w.tar, trailerTimes, past.LastTime, past.GCHorizon); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w.tar, trailerSum, w.sum.CRC)
	return err
}
