package persist

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// AdoptOptions configures [DB.Adopt].
type AdoptOptions struct {
	// DryRun says what would happen, and changes nothing. It works on a read-only store.
	DryRun bool
}

// Adoption is what became of one file. It was adopted if both Ignored and Err are zero.
type Adoption struct {
	Path    string
	Key     string
	Ignored string // why the file is not taken for a value, if it is not
	Err     error  // why the file stays; a [ConflictError] if its key has another value
}

// Adopt turns the plain files that lie in a class's folder into keys, which are named as by
// [DB.Import], and returns them in the order of their paths. It removes each file once its value
// is durable, unless the file has changed. It replaces no value, and is safe to run again.
//
// It ignores links, hidden files, editors' backups, unfinished downloads and copies of versions.
// The options may be nil.
func (db *DB) Adopt(ctx context.Context, class string, opts *AdoptOptions) ([]Adoption, error) {
	a := &adopter{db: db, class: class, dryRun: cmp.Or(opts, new(AdoptOptions)).DryRun}
	if db.ReadOnly() && !a.dryRun {
		return nil, ErrReadOnly
	}
	if err := keys.CheckClass(class); err != nil {
		return nil, err
	}
	files, err := a.list(ctx)
	for i := 0; i < len(files) && err == nil; i++ {
		err = cmp.Or(ctx.Err(), a.add(ctx, files[i]))
	}
	if err == nil && len(a.batch) > 0 {
		err = a.commit(ctx)
	}
	slices.SortFunc(a.done, func(a, b Adoption) int { return strings.Compare(a.Path, b.Path) })
	return a.done, err
}

const (
	adoptFiles = 1000        // in one commit
	adoptBytes = 16 << 20    // in one commit, unless it is one file
	adoptQuiet = time.Second // for how long a file must have been left alone
)

// notAValue matches a path in a class that is hidden, or is an editor's, a download's, a lock's or named after a version.
var notAValue = regexp.MustCompile(`(^|/)(\.|~\$|#[^/]*#$)|~$|\.(bak|swp|tmp|part|crdownload|lock)$|\.\d{8}T\d{6}_\d{9}Z`)

var errStillWritten = errors.New("it is still being written")

type adopter struct {
	db         *DB
	class      string
	dryRun     bool
	done       []Adoption
	batch      []plainFile
	batchBytes int64
}

type plainFile struct {
	Adoption
	folder string   // the store's folder that it is in or below
	info   vfs.Info // when it was listed
	ext    string
	value  *io.SectionReader // nil if the key holds it already
}

// list finds the files, and gives whoever is writing one time to show that.
func (a *adopter) list(ctx context.Context) (files []plainFile, err error) {
	dir := a.db.store.Dir
	var wait time.Duration
	err = a.db.store.WhileOpen(ctx, func() error {
		return dir.Walk(disk.Folder{Class: a.class}, func(f disk.Folder, entries []disk.Entry) error {
			folder := dir.FolderPath(f)
			return cmp.Or(ctx.Err(), dir.ForeignFiles(f, entries, func(path string, info vfs.Info) error {
				name := filepath.ToSlash(strings.TrimPrefix(path, folder)[1:])
				file := plainFile{Adoption: Adoption{Path: path}, folder: folder, info: info}
				switch {
				case info.Kind != vfs.Regular:
					file.Ignored = "it is not a regular file"
				case notAValue.MatchString(name):
					file.Ignored = "its name is that of a hidden, temporary or backup file"
				default:
					file.Key, file.Err = keyOfFile(f.Prefix + name)
					wait = max(wait, adoptQuiet-time.Since(time.Unix(0, info.ModTime)).Abs())
				}
				files = append(files, file)
				return nil
			}))
		})
	})
	if err == nil && !a.dryRun {
		time.Sleep(wait)
	}
	return files, err
}

// keyOfFile refuses a name that a key would spell differently, since an export could not give it back.
func keyOfFile(name string) (string, error) {
	key, err := keys.Validate(name)
	if err == nil && key != name {
		return "", &keys.Error{Part: "key", Value: name, Reason: "it must be UTF-8 without control characters, and fit in a file name beside a version; rename it"}
	}
	return key, err
}

// add returns only errors of the store. One of the file itself leaves that where it is.
func (a *adopter) add(ctx context.Context, f plainFile) error {
	var file vfs.File
	if f.Ignored == "" && f.Err == nil {
		file, f.Err = a.db.store.Dir.FS.Open(f.Path)
	}
	if f.Ignored == "" && f.Err == nil {
		defer file.Close() //nolint:errcheck // it is only read
		f.Err = a.read(ctx, &f, file)
	}
	if f.Ignored != "" || f.Err != nil || a.dryRun {
		a.done = append(a.done, f.Adoption)
		return nil
	}
	a.batch, a.batchBytes = append(a.batch, f), a.batchBytes+f.info.Size
	if len(a.batch) < adoptFiles && a.batchBytes < adoptBytes {
		return nil
	}
	return a.commit(ctx) // while a large file is open
}

// read gives f its value and extension.
func (a *adopter) read(ctx context.Context, f *plainFile, file vfs.File) error {
	f.ext, f.value = cmp.Or(keys.ExtOf(filepath.Base(f.Path)), codec.Binary), io.NewSectionReader(file, 0, f.info.Size)
	var data []byte
	if f.info.Size < adoptBytes || codec.Structured(f.ext) && f.info.Size <= codec.MaxValidated {
		var err error
		data, err = io.ReadAll(f.value)
		if err != nil {
			return err
		}
		f.value = io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
	}
	if codec.Validate(f.ext, data) != nil {
		f.ext = codec.Binary
	}
	if vfs.IsBeingWritten(file) {
		return errStillWritten
	}
	if err := a.checkUnchanged(f); err != nil {
		return err
	}
	// An earlier call may have been cut off before it removed the file.
	same, err := a.db.holds(ctx, a.class, f.Key, f.ext, f.value)
	if same || err != nil {
		f.value = nil
		return err
	}
	for v, err := range a.db.Search(ctx, Query{Class: a.class, Prefix: f.Key, Limit: 1}) {
		if err != nil || v.Key == f.Key {
			return cmp.Or[error](err, &ConflictError{Class: a.class, Key: f.Key, Current: v})
		}
	}
	return nil
}

func (a *adopter) checkUnchanged(f *plainFile) error {
	now, err := a.db.store.Dir.FS.Lstat(f.Path)
	if err == nil && (now.ID != f.info.ID || !now.SameContent(f.info)) {
		return errStillWritten
	}
	return err
}

func (a *adopter) commit(ctx context.Context) error {
	files := a.batch
	a.batch, a.batchBytes = nil, 0
	return a.store(ctx, files)
}

// store commits some files and removes them. If that is refused for one, the others go on.
func (a *adopter) store(ctx context.Context, files []plainFile) error {
	var b Batch
	for _, f := range files {
		if f.value != nil {
			b.Store(a.class, f.Key, io.NewSectionReader(f.value, 0, f.value.Size()), Ext(f.ext), IfAbsent())
		}
	}
	_, err := a.db.Commit(ctx, &b)
	switch {
	case err == nil:
		for _, f := range files {
			f.Err = a.remove(&f)
			a.done = append(a.done, f.Adoption)
		}
	case !errors.Is(err, ErrConflict) && !errors.Is(err, ErrInvalidKey):
		return err
	case len(files) == 1:
		a.done = append(a.done, Adoption{Path: files[0].Path, Key: files[0].Key, Err: err})
	default:
		half := len(files) / 2
		if err := a.store(ctx, files[:half]); err != nil {
			return err
		}
		return a.store(ctx, files[half:])
	}
	return nil
}

// remove needs no flush: a file that a power cut brings back is adopted again.
func (a *adopter) remove(f *plainFile) error {
	fsys := a.db.store.Dir.FS
	err := a.checkUnchanged(f)
	if err == nil {
		err = fsys.Remove(f.Path)
	}
	if vfs.Ignore(err, fs.ErrNotExist) != nil {
		return fmt.Errorf("its key was stored, but %w", err)
	}
	// A folder whose name the store would escape has another for its keys.
	for dir := filepath.Dir(f.Path); len(dir) > len(f.folder) && fsys.RemoveDir(dir) == nil; {
		dir = filepath.Dir(dir)
	}
	return nil
}
