package vfs

import (
	"bytes"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadText is [ReadFile] for a file that a person may have saved on Windows. It returns UTF-8
// without a byte order mark, and with line feeds alone.
func ReadText(fsys FS, path string) ([]byte, error) {
	data, err := ReadFile(fsys, path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), err
}
