// Package check reads every file of a store, and reports what is damaged or odd.
//
// It needs no open store. A repair only moves files aside, and deletes nothing.
package check

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// maxValidated is the size above which a file is read but not parsed.
const maxValidated = 256 << 20

// Run checks the store in dir, and returns its findings in order of their paths.
func Run(ctx context.Context, dir string, repair bool, progress func(done, total int64)) ([]Finding, error) {
	if err := store.RequireStore(dir); err != nil {
		return nil, err
	}
	d, err := store.DirAt(dir)
	if err != nil {
		return nil, err
	}
	c := &checker{repair: repair, progress: progress, dir: d}
	if d.Perm, err = vfs.PermOf(d.FS, d.Root); err != nil {
		return nil, err
	}
	err = c.aside()
	if err == nil {
		err = c.meta()
	}
	if err == nil {
		err = c.folder(ctx, disk.Folder{})
	}
	slices.SortStableFunc(c.findings, func(a, b Finding) int { return strings.Compare(a.Path, b.Path) })
	return c.findings, err
}

func (c *checker) folder(ctx context.Context, f disk.Folder) error {
	var entries []disk.Entry
	if err := c.dir.List(f, func(e disk.Entry) { entries = append(entries, e) }); errors.Is(err, disk.ErrUnreachable) {
		return c.damage(c.dir.FolderPath(f), cause(err), adviceUnreachable, nil)
	} else if err != nil {
		return c.damage(c.dir.FolderPath(f), "it cannot be listed: "+cause(err), adviceUnreadable, nil)
	}
	slices.SortFunc(entries, func(a, b disk.Entry) int { return strings.Compare(a.Name, b.Name) })
	for i, e := range entries {
		err := ctx.Err()
		switch path := c.dir.In(f, e.Name); {
		case err != nil:
		case e.Role == disk.Subfolder:
			err = c.folder(ctx, f.Child(e.Segment))
		case e.Role == disk.Foreign && (f.Class != "" || e.Name != disk.MetaFolder && e.Name != keys.LostAndFound && e.Name != disk.GitIgnoreFile):
			c.foreign(path)
		case e.Role == disk.SettingsFile && e.Name == disk.SettingsName:
			err = c.classSettings(f.Class)
		case e.Role == disk.LockFile:
			err = c.dir.ForeignFiles(f, entries[i:i+1], func(string, vfs.Info) error {
				c.foreign(path)
				return nil
			})
		case e.Role == disk.VersionFile:
			if next := entries[min(i+1, len(entries)-1)]; next != e && next.Segment == e.Segment && next.Time == e.Time {
				c.note(path, next.Name+" has the same time, and hides it", "remove the one that is not wanted")
			}
			err = c.version(path, e.Version(f))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) foreign(path string) {
	c.note(path, "it is not the store's, and is ignored", "to store it as a key, use 'fsjournal put --file'; else move it away")
}

func (c *checker) version(path string, v disk.Version) error {
	if _, ok := c.unretired[v]; ok {
		return nil
	}
	if time.Until(time.Unix(0, v.Time)) > 24*time.Hour {
		c.note(path, "it is dated in the future, as all later versions of its key will be", "check the clock; or give it an earlier name")
	}
	fault, err := c.readVersion(path, v)
	switch {
	case errors.Is(err, fs.ErrNotExist): // collected meanwhile
		return nil
	case err != nil:
		return c.damage(path, "it cannot be read: "+cause(err), adviceUnreadable, nil)
	case fault == nil:
		return nil
	case v.Tombstone(): // moving it would bring the key back
		return c.damage(path, fault.Error(), "its key counts as deleted; if it holds a value, give it another extension", nil)
	case c.permanent(v.Class):
		return c.damage(path, fault.Error(), "its class is a journal or a queue, which needs every file: mend it, or copy it from a backup", nil)
	}
	return c.damage(path, fault.Error(), "mend it, copy it from a backup, or store the key again; a repair moves it aside", c.dir.MoveAside)
}

func (c *checker) permanent(class string) bool {
	if c.settings == nil {
		return true // with the settings unreadable, any class may be
	}
	policy, err := c.settings.Of(class)
	return err != nil || policy.Permanent
}

// readVersion returns what is wrong with a file's content, or why it cannot be read.
func (c *checker) readVersion(path string, v disk.Version) (fault, err error) {
	file, err := c.dir.FS.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // it is only read
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	c.read += info.Size
	if c.progress != nil {
		defer c.progress(c.read, -1)
	}
	switch {
	case v.Ext == keys.Deleted && info.Size > 0:
		return errors.New("a tombstone should be empty"), nil
	case info.Size > maxValidated || v.Ext != keys.Moved && v.Ext != codec.JSON && v.Ext != codec.Msgpack:
		_, err := io.Copy(io.Discard, io.NewSectionReader(file, 0, info.Size))
		return nil, err
	}
	data, _, err := vfs.ReadAll(file)
	if key, _ := keys.Validate(string(data)); v.Ext == keys.Moved && (key == "" || key != string(data)) {
		return errors.New("it should hold the new key"), err
	}
	if malformed := codec.Validate(v.Ext, data); malformed != nil {
		fault = fmt.Errorf("it is not valid as .%s: %w", v.Ext, malformed)
	}
	return fault, err
}
