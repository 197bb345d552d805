// Package check reads every file of a store, and reports what is damaged or odd.
//
// It needs no open store. A repair moves files aside or restores them from a backup,
// and deletes nothing.
package check

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// Run checks the store in dir, and returns its findings in order of their paths.
func Run(ctx context.Context, dir string, opts Options) ([]Finding, error) {
	if err := store.RequireStore(dir); err != nil {
		return nil, err
	}
	d, err := store.DirAt(dir)
	if err != nil {
		return nil, err
	}
	c := &checker{repair: opts.Repair, opts: opts, dir: d}
	if d.Perm, err = vfs.PermOf(d.FS, d.Root); err != nil {
		return nil, err
	}
	if opts.From != "" {
		if err := c.openSource(opts.From); err != nil {
			return nil, err
		}
	}
	err = c.aside()
	if err == nil {
		err = c.readList()
	}
	if err == nil {
		err = c.settingsAndLog()
	}
	if err == nil {
		err = c.folder(ctx, disk.Folder{})
	}
	if err == nil {
		err = c.restOfList(ctx)
	}
	if err == nil && c.repair && c.list == nil {
		err = c.redate() // last, since a backup has the files under their old names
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
		}
		if err != nil {
			return err
		}
	}
	return c.versions(ctx, f, entries)
}

func (c *checker) foreign(path string) {
	c.note(path, "it is not the store's, and is ignored", "to store it as a key, use 'fsjournal put --file'; else move it away")
}

func (c *checker) version(ctx context.Context, path string, v disk.Version) error {
	if _, ok := c.unretired[v]; ok {
		return nil
	}
	c.future(v)
	found, err := readContent(ctx, c.dir, c.list, v)
	if errors.Is(err, fs.ErrNotExist) || ctx.Err() != nil { // collected meanwhile, or left to the list
		return ctx.Err()
	}
	defer delete(c.list, found.name)
	c.read += found.info.Size
	if c.opts.Progress != nil {
		c.opts.Progress(c.read, -1)
	}
	switch {
	case err != nil && c.source != nil:
		return c.restore(ctx, v, "it cannot be read: "+cause(err))
	case err != nil:
		return c.damage(path, "it cannot be read: "+cause(err), adviceUnreadable, nil)
	case found.fault != nil:
		return c.damagedVersion(ctx, v, found.fault.Error())
	case !found.verified && c.differsFromBackup(ctx, v, found):
		return c.restore(ctx, v, "it differs from the backup's copy, which has the same size and modification time")
	case !found.verified && c.opts.Unverified != nil:
		c.opts.Unverified(path)
	}
	return nil
}

func (c *checker) damagedVersion(ctx context.Context, v disk.Version, problem string) error {
	const fromBackup = "restore it with 'fsjournal check --repair --from BACKUP'"
	switch path := c.dir.Path(v); {
	case c.source != nil:
		return c.restore(ctx, v, problem)
	case c.list != nil:
		return c.damage(path, problem, adviceBackup, nil)
	case v.Tombstone(): // moving it would bring the key back
		return c.damage(path, problem, "its key counts as deleted; if it holds a value, give it another extension", nil)
	case !c.permanent(v.Class):
		return c.damage(path, problem, "correct it, store the key again, or "+fromBackup+"; a repair without a backup moves it aside", c.dir.MoveAside)
	case v.Ext == "idx" && strings.HasPrefix(v.Name, "index/"):
		return c.damage(path, problem, "a repair moves it aside, and the journal builds this index again", c.dir.MoveAside)
	default:
		return c.damage(path, problem, "its class is a journal or a queue, which needs every file: correct it, or "+fromBackup, nil)
	}
}

// versions checks the version files among a folder's sorted entries.
func (c *checker) versions(ctx context.Context, f disk.Folder, entries []disk.Entry) error {
	previous := map[string]disk.Version{}
	remaining := map[string]disk.Entry{} // each key's newest file that a repair has left
	movedAside := map[int]disk.Entry{}   // by the place of its finding
	for _, e := range entries {
		if e.Role != disk.VersionFile {
			continue
		}
		v, before := e.Version(f), len(c.findings)
		if older, ok := previous[e.Segment]; ok {
			c.pair(older, v)
		}
		previous[e.Segment] = v
		if err := c.version(ctx, c.dir.Path(v), v); err != nil {
			return err
		}
		if last := len(c.findings) - 1; last >= before && c.findings[last].MovedTo != "" && c.source == nil {
			movedAside[last] = e
		} else {
			remaining[e.Segment] = e
		}
	}
	for i, moved := range movedAside {
		switch left := remaining[moved.Segment]; {
		case left.Name > moved.Name:
			c.findings[i].Outcome = "the key keeps its newer version"
		case left.Version(f).Live():
			c.findings[i].Outcome = "the key falls back to " + left.Name
		default:
			c.findings[i].Outcome = "the key is left without a value"
		}
	}
	return nil
}

// pair checks two successive versions of a key.
func (c *checker) pair(older, newer disk.Version) {
	if older.Time == newer.Time {
		c.note(c.dir.Path(older), filepath.Base(c.dir.Path(newer))+" has the same time, and hides it", "remove the one that is not wanted")
	}
	// A file that cannot be read is reported by itself.
	if diverged, _ := c.dir.Diverged(older, newer); diverged && c.permanent(older.Class) {
		c.findings = append(c.findings, Finding{Path: c.dir.Path(older), Damage: true, Problem: disk.DivergedProblem, Advice: disk.DivergedAdvice})
	}
}

func (c *checker) permanent(class string) bool {
	if c.settings == nil {
		return true // with the settings unreadable, any class may be
	}
	policy, err := c.settings.Of(class)
	return err != nil || policy.Permanent
}
