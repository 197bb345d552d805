// Package archive writes the file that keeps trimmed entries.
//
// The file gets its name only when it is complete and flushed, and never replaces another.
package archive

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Write makes sure that a file durably holds a header and what content writes. A file that exists must end in
// that content already.
func Write(path string, header []byte, content func(io.Writer) error) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	fsys := vfs.At(path)
	if _, err = fsys.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		err = create(fsys, path, header, content)
	} else if err == nil {
		err = verify(fsys, path, content)
	}
	if err != nil {
		return fmt.Errorf("archive %s: %w", path, err)
	}
	if err := removeTemps(fsys, path); err != nil {
		return err
	}
	return fsys.SyncDir(filepath.Dir(path))
}

const (
	tempInfix  = ".tmp-"
	tempRandom = 8
)

// removeTemps removes what interrupted attempts have left beside an archive that is complete.
func removeTemps(fsys vfs.FS, path string) error {
	isTemp := regexp.MustCompile(fmt.Sprintf(`^%s[A-Z2-7]{%d}$`, regexp.QuoteMeta(tempInfix), tempRandom))
	var temps []string
	err := fsys.List(filepath.Dir(path), func(name string, _ vfs.Kind) {
		if suffix, ok := strings.CutPrefix(name, filepath.Base(path)); ok && isTemp.MatchString(suffix) {
			temps = append(temps, path+suffix)
		}
	})
	for _, temp := range temps {
		err = errors.Join(err, vfs.Ignore(fsys.Remove(temp), fs.ErrNotExist))
	}
	return err
}

func create(fsys vfs.FS, path string, header []byte, content func(io.Writer) error) error {
	temp := path + tempInfix + rand.Text()[:tempRandom]
	file, err := fsys.Create(temp, vfs.Private)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(io.NewOffsetWriter(file, 0), 256<<10)
	_, _ = out.Write(header) // out keeps the error for Flush
	err = content(out)
	if err == nil {
		err = out.Flush()
	}
	if err == nil {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err == nil {
		err = fsys.Rename(temp, path)
	}
	if err != nil {
		return errors.Join(err, fsys.Remove(temp))
	}
	return nil
}

// counter counts the bytes that are written to it.
type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

func verify(fsys vfs.FS, path string, content func(io.Writer) error) (err error) {
	var size counter
	want, found := sha256.New(), sha256.New()
	if err := content(io.MultiWriter(want, &size)); err != nil {
		return err
	}
	file, err := fsys.Open(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if _, err := io.Copy(found, io.NewSectionReader(file, max(0, info.Size-int64(size)), int64(size))); err != nil {
		return err
	}
	if !bytes.Equal(want.Sum(nil), found.Sum(nil)) {
		return fmt.Errorf("%w, and does not hold these entries; choose another name", fs.ErrExist)
	}
	return fsys.SyncFile(path)
}
