package importer

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
)

// otherFormats says what to do with a file that is not text, by its first bytes.
var otherFormats = map[string]string{
	"PK\x03\x04":          "a spreadsheet (.xlsx or .ods) or a zip archive; save the sheet as CSV, or unpack the archive",
	"\xd0\xcf\x11\xe0":    "an Excel workbook (.xls); save the sheet as CSV",
	"SQLite format 3\x00": "a SQLite database; write a table out with sqlite3 -csv -header",
	"PAR1\x15":            "in Parquet format; convert it to CSV",
	"%PDF-":               "a PDF document; export the data as CSV",
	"<?xml":               "XML; export the data as CSV or JSON",
	"\x28\xb5\x2f\xfd":    "compressed with zstd; unpack it first",
	"\xfd7zXZ":            "compressed with xz; unpack it first",
	"BZh91AY":             "compressed with bzip2; unpack it first",
	"7z\xbc\xaf":          "a 7-Zip archive; unpack it first",
}

// unpack returns a file's content, and whether it was compressed with gzip.
func unpack(r io.Reader) (content io.Reader, compressed bool, err error) {
	const longestMark = 16
	in := bufio.NewReaderSize(r, 64<<10)
	head, err := in.Peek(longestMark)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, false, err
	}
	if bytes.HasPrefix(head, []byte("\x1f\x8b")) {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, true, gzipError(err)
		}
		return gzipReader{unzipped}, true, nil
	}
	for mark, what := range otherFormats {
		if bytes.HasPrefix(head, []byte(mark)) {
			return nil, false, errors.New("the file is " + what)
		}
	}
	if len(head) < longestMark { // a terminal would wait for a second end
		return bytes.NewReader(head), false, nil
	}
	return in, false, nil
}

// gzipReader says where its errors come from.
type gzipReader struct{ *gzip.Reader }

func (r gzipReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = gzipError(err)
	}
	return n, err
}

func gzipError(err error) error {
	return fmt.Errorf("the gzip file cannot be read to its end: %w", err)
}
