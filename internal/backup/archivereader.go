package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/keys"
)

// Limits on what an archive may hold. Values and foreign files have none, and are never in memory.
const (
	maxPath     = 4096
	maxMetaSize = 1 << 20  // a header, a file of settings or of the log
	maxPadding  = 16 << 20 // the zeros with which tapes and other programs fill their last block
)

const (
	tarBlock = 512
	tarEnd   = 2 * tarBlock
)

var errCutOff = errors.New("it is cut off")

// archiveReader reads an archive, and trusts nothing in it. A sink gets each entry before the
// archive has been verified, and must give up all of them if that fails.
type archiveReader struct {
	header header
	past   wal.Past // known after readEntries
	// removed, unless it is nil, is called with each name that an increment removes, after its entries.
	removed func(name string) error

	name string // for errors
	in   *summingReader
	tar  *tar.Reader
	list List            // of the files that have been read
	seen map[string]bool // the members that are not in the list
}

// summingReader keeps the checksum of what has been read, and any failure to read.
type summingReader struct {
	from io.Reader
	sum  disk.Checksum
	err  error
}

func (r *summingReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	_, _ = r.sum.Write(p[:n])
	if err != nil && err != io.EOF {
		r.err = err
	}
	return n, err
}

// openArchive reads an archive as far as its header.
func openArchive(name string, from io.Reader) (*archiveReader, error) {
	buffered := bufio.NewReaderSize(from, 32<<10)
	r := &archiveReader{name: name, in: &summingReader{from: buffered}, seen: map[string]bool{}}
	start, err := buffered.Peek(tarBlock)
	if err != nil && !errors.Is(err, io.EOF) {
		r.in.err = err
		return nil, r.damaged(err)
	}
	start = bytes.Clone(start)
	r.tar = tar.NewReader(r.in)
	first, err := r.tar.Next()
	switch {
	case r.in.sum.Size == 0 && r.in.err == nil:
		return nil, r.damaged(errors.New("it is empty"))
	case r.in.err == nil && (err != nil || first.Name != filepath.ToSlash(formatMember)):
		return nil, r.damaged(explainStart(start, err == nil))
	case err != nil:
		return nil, r.damaged(err)
	}
	if _, err := r.readMember(first, maxMetaSize); err != nil {
		return nil, err
	}
	text, err := r.expect(headerMember)
	if err != nil {
		return nil, err
	}
	return r, r.parseHeader(text)
}

func (r *archiveReader) parseHeader(text []byte) error {
	// A later release may give the other fields other types.
	var versions struct {
		Archive int
		Format  string
	}
	err := json.Unmarshal(text, &versions)
	if err == nil && (versions.Archive != archiveVersion || versions.Format != disk.Format) {
		return fmt.Errorf("%w: %s is an archive of version %d that holds %.40q, and this release reads version %d with %q",
			store.ErrFormat, r.name, versions.Archive, versions.Format, archiveVersion, disk.Format)
	}
	if err := json.Unmarshal(text, &r.header); err != nil {
		return r.damaged(fmt.Errorf("its header is malformed: %w", err))
	}
	return nil
}

// damaged blames the archive, unless it could not be read.
func (r *archiveReader) damaged(cause error) error {
	switch {
	case r.in.err != nil:
		return fmt.Errorf("read %s: %w", r.name, r.in.err)
	case errors.Is(cause, io.EOF), errors.Is(cause, io.ErrUnexpectedEOF):
		cause = errCutOff
	}
	return &disk.DamageError{Path: r.name, Err: cause}
}

// Read reads the content of the present member.
func (r *archiveReader) Read(p []byte) (int, error) {
	n, err := r.tar.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = r.damaged(err)
	}
	return n, err
}

// next returns the next member, with its name as a path within a store.
func (r *archiveReader) next() (*tar.Header, error) {
	h, err := r.tar.Next()
	if err == nil {
		err = checkMember(h)
	} else if errors.Is(err, tar.ErrHeader) {
		err = errors.New("its members are not where they belong, as after a transfer that took it for text and changed its line ends")
	}
	if err != nil {
		return nil, r.damaged(err)
	}
	h.Name = filepath.FromSlash(h.Name)
	return h, nil
}

func checkMember(h *tar.Header) error {
	name := filepath.FromSlash(h.Name)
	top, _, inFolder := strings.Cut(name, separator)
	inClass := inFolder && disk.Classify(disk.Folder{}, top, vfs.Dir).Role == disk.Subfolder
	isLink := h.Typeflag == tar.TypeSymlink && h.Linkname != "" && !isSettings(name)
	switch {
	case len(name) > maxPath || len(h.Linkname) > maxPath:
		return fmt.Errorf("the path or the link of %.80q is over %d bytes long", h.Name, maxPath)
	case !filepath.IsLocal(name) || path.Clean(h.Name) != filepath.ToSlash(name) || !inClass && !isMeta(name):
		return fmt.Errorf("%.200q is not a path within a class", h.Name)
	case h.Typeflag != tar.TypeReg && !isLink:
		return fmt.Errorf("%.200q is of a kind that no backup holds", h.Name)
	case isSettings(name) && name != listMember && name != removedMember && h.Size > maxMetaSize:
		return tooLarge(h, maxMetaSize)
	}
	for record := range h.PAXRecords {
		// A sparse file, for one, would let a small archive fill a disk.
		if !slices.Contains([]string{"path", "linkpath", "size", "mtime"}, record) {
			return fmt.Errorf("%.200q has the attribute %.40q, which no backup uses; %s", h.Name, record, adviceRepacked)
		}
	}
	return nil
}

func tooLarge(h *tar.Header, limit int) error {
	return fmt.Errorf("%.200q has %d bytes, and may have %d", h.Name, h.Size, limit)
}

func (r *archiveReader) readMember(h *tar.Header, limit int) ([]byte, error) {
	if h.Size > int64(limit) {
		return nil, r.damaged(tooLarge(h, limit))
	}
	return io.ReadAll(r)
}

// expect reads the next member, which must have a certain name.
func (r *archiveReader) expect(name string) ([]byte, error) {
	h, err := r.next()
	if err != nil {
		return nil, err
	}
	if h.Name != name {
		return nil, r.damaged(fmt.Errorf("it has %.200q in the place of %s; %s", h.Name, name, adviceRepacked))
	}
	return r.readMember(h, maxMetaSize)
}

// readEntries gives a sink the entries that it wants, and verifies the whole archive.
func (r *archiveReader) readEntries(ctx context.Context, out sink, wanted func(name string) (bool, error)) error {
	defer r.list.Close()
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		h, err := r.next()
		if err != nil {
			return err
		}
		if _, listed, err := r.list.Get(h.Name); err != nil {
			return err
		} else if listed || r.seen[h.Name] {
			return r.damaged(fmt.Errorf("it holds %.200q twice", h.Name))
		}
		if isMeta(h.Name) || h.Typeflag != tar.TypeReg {
			r.seen[h.Name] = true
		}
		isEntry := !isMeta(h.Name) || isCopiedMeta(h.Name)
		switch {
		case isEntry && !r.seen[listMember]:
			err = r.readEntry(ctx, h, out, wanted)
		case h.Name == listMember:
			err = r.verifyList()
		case h.Name == removedMember && !r.header.isBase() && r.seen[listMember]:
			err = r.readRemoved()
		case h.Name == trailerMember && r.seen[listMember]:
			return r.readEnd()
		case filepath.Dir(h.Name) == disk.MetaFolder && wal.IsFile(filepath.Base(h.Name)):
			// The log is for those who unpack the archive with tar. A restore makes its own.
		default:
			err = r.damaged(fmt.Errorf("%.200q does not belong at that place in it; %s", h.Name, adviceRepacked))
		}
		if err != nil {
			return err
		}
	}
}

func (r *archiveReader) readEntry(ctx context.Context, h *tar.Header, out sink, wanted func(name string) (bool, error)) error {
	isWanted, err := wanted(h.Name)
	if err != nil {
		return err
	}
	e := entry{name: h.Name, info: vfs.Info{ModTime: store.Nanos(h.ModTime)}}
	if h.Typeflag == tar.TypeSymlink {
		e.linkTo = h.Linkname
	} else {
		e.content, e.version, e.info.Size = r, versionNamed(h.Name), h.Size
		e.info.ModTime = e.modTime()
	}
	var sum disk.Checksum
	if isWanted {
		sum, err = out.add(ctx, e)
	} else {
		sum, err = disk.Fill(ctx, nil, r)
	}
	if err != nil || e.linkTo != "" {
		return err
	}
	return r.list.add(e.name, sum)
}

func (r *archiveReader) readList(member string, each func(name string, sum disk.Checksum) error) error {
	err := parseList(r, each)
	if errors.As(err, new(badList)) {
		return r.damaged(fmt.Errorf("%s: %w", member, err))
	}
	return err
}

func (r *archiveReader) readRemoved() error {
	return r.readList(removedMember, func(name string, _ disk.Checksum) error {
		if r.removed == nil {
			return nil
		}
		return r.removed(name)
	})
}

func (r *archiveReader) verifyList() error {
	listed := 0
	err := r.readList(listMember, func(name string, want disk.Checksum) error {
		listed++
		got, found, err := r.list.Get(name)
		if !found {
			return cmp.Or(err, missing(r.name, name))
		}
		return compare(r.name, name, want, got)
	})
	if err == nil && listed != r.list.added {
		return r.damaged(errors.New("it holds files that are not in its list"))
	}
	return err
}

// readEnd reads the trailer and all that follows it.
func (r *archiveReader) readEnd() error {
	times := make([]byte, trailerTimesSize)
	if _, err := io.ReadFull(r.tar, times); err != nil {
		return r.damaged(err)
	}
	want := fmt.Sprintf(trailerSum, r.in.sum.CRC)
	if got, err := io.ReadAll(r); err != nil {
		return err
	} else if string(got) != want {
		return r.damaged(fmt.Errorf("%w, although its files are sound; %s", disk.ErrChecksum, adviceRepacked))
	}
	lastTime, horizon, _ := strings.Cut(strings.TrimSpace(string(times)), " ")
	var timeErr, horizonErr error
	r.past.LastTime, timeErr = strconv.ParseInt(lastTime, 10, 64)
	r.past.GCHorizon, horizonErr = strconv.ParseInt(horizon, 10, 64)
	if timeErr != nil || horizonErr != nil || !keys.TimeFits(timeOf(r.past.LastTime)) {
		return r.damaged(fmt.Errorf("its trailer has the times %q", times))
	}
	if r.header.isBase() {
		if format, err := r.expect(formatMember); err != nil {
			return err
		} else if string(format) != lastFormat {
			return r.damaged(fmt.Errorf("its last member says %.40q", format))
		}
	}
	return r.readPadding()
}

// readPadding reads to the end of the input, where a program that decrypts it may yet fail.
func (r *archiveReader) readPadding() error {
	least := (tarBlock-r.in.sum.Size%tarBlock)%tarBlock + tarEnd
	rest, err := io.ReadAll(io.LimitReader(r.in, maxPadding+1))
	switch {
	case err != nil:
		return r.damaged(err)
	case int64(len(rest)) < least:
		return r.damaged(errCutOff)
	case len(rest) > maxPadding || bytes.Count(rest, []byte{0}) < len(rest):
		return r.damaged(errors.New("other data follows its end"))
	}
	return nil
}
