package backup

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/diskmap"
)

const (
	listHeader  = "# The files of this backup: CRC-32C, size and path. The last line covers the lines above it.\n"
	maxListLine = 5 * maxPath // quoting takes up to four bytes for one
)

func lastLine(above disk.Checksum) string { return fmt.Sprintf("%08x %d end\n", above.CRC, above.Size) }

// text returns a reader of the list as it is stored. No file may have been removed from it.
func (l *List) text() io.Reader {
	r := &listReader{files: l.files.Cursor()}
	r.addLine([]byte(listHeader))
	return r
}

type listReader struct {
	files  *diskmap.Cursor
	unread bytes.Buffer
	sum    disk.Checksum // of the lines so far
	ended  bool
}

func (r *listReader) addLine(line []byte) {
	_, _ = r.sum.Write(line)
	r.unread.Write(line)
}

func (r *listReader) Read(p []byte) (int, error) {
	for r.unread.Len() < len(p) && !r.ended {
		switch {
		case r.files.Next():
			sum := checksumIn(r.files.Value)
			r.addLine(fmt.Appendf(r.unread.AvailableBuffer(), "%08x %d %q\n", sum.CRC, sum.Size, r.files.Key))
		case r.files.Err != nil:
			return 0, r.files.Err
		default:
			r.unread.WriteString(lastLine(r.sum))
			r.ended = true
		}
	}
	return r.unread.Read(p)
}

// badList says what is wrong with the text of a list.
type badList struct{ error }

var errListChanged = badList{errors.New("it is cut off, or does not match the checksum in its last line")}

// parseList calls each with the files of a list, which a person may have saved on Windows. If it then
// fails, the caller must give up all of them. A damaged list is reported before any error of each.
func parseList(text io.Reader, each func(name string, sum disk.Checksum) error) error {
	lines := bufio.NewReaderSize(transform.NewReader(text, unicode.BOMOverride(transform.Nop)), maxListLine)
	var above disk.Checksum
	var last string
	var failure error
	for {
		raw, err := lines.ReadSlice('\n')
		switch {
		case errors.Is(err, io.EOF) && len(raw) == 0 && last == lastLine(above):
			return failure
		case errors.Is(err, io.EOF), errors.Is(err, bufio.ErrBufferFull):
			return errListChanged
		case err != nil:
			return err
		}
		if last != "" && last[0] != '#' && failure == nil {
			failure = parseListLine(last, each)
		}
		_, _ = above.Write([]byte(last))
		last = string(bytes.TrimSuffix(raw[:len(raw)-1], []byte("\r"))) + "\n"
	}
}

func parseListLine(line string, each func(name string, sum disk.Checksum) error) error {
	crcText, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
	sizeText, quoted, _ := strings.Cut(rest, " ")
	crc, crcErr := strconv.ParseUint(crcText, 16, 32)
	size, sizeErr := strconv.ParseUint(sizeText, 10, 63)
	name, nameErr := strconv.Unquote(quoted)
	name = filepath.FromSlash(name)
	if errors.Join(crcErr, sizeErr, nameErr) != nil || !filepath.IsLocal(name) {
		return badList{fmt.Errorf("the line %.80q is not a checksum, a size and a path", line)}
	}
	return each(name, disk.Checksum{CRC: uint32(crc), Size: int64(size)})
}
