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

	"github.com/fsjournal/fsjournal/internal/backup"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// Run checks the store in dir, and returns its findings in order of their paths.
func Run(ctx context.Context, dir string, opts Options) ([]Finding, error) {
	if backup.IsContinuous(dir) {
		return continuous(ctx, dir, opts)
	}
	if err := store.RequireStore(dir); err != nil {
		return nil, err
	}
	d, err := store.DirAt(dir)
	if err != nil {
		return nil, err
	}
	c := &checker{repair: opts.Repair, opts: opts, dir: d}
	defer func() {
		c.list.Close()
		c.sourceList.Close()
	}()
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
	entries, err := c.dir.ListSorted(f)
	if errors.Is(err, disk.ErrUnreachable) {
		return c.damage(c.dir.FolderPath(f), cause(err), adviceUnreachable, nil)
	} else if err != nil {
		return c.damage(c.dir.FolderPath(f), "it cannot be listed: "+cause(err), adviceUnreadable, nil)
	}
	defer entries.Close()
	key := keyCheck{checker: c, folder: f}
	defer key.end()
	return entries.Each(func(e disk.Entry) error {
		err := ctx.Err()
		switch path := c.dir.In(f, e.Name); {
		case err != nil:
		case e.Role == disk.VersionFile:
			err = key.next(ctx, e)
		case e.Role == disk.Subfolder:
			err = c.folder(ctx, f.Child(e.Segment))
		case e.Role == disk.Foreign && (f.Class != "" || e.Name != disk.MetaFolder && e.Name != keys.LostAndFound && e.Name != disk.GitIgnoreFile):
			c.foreign(path)
		case e.Role == disk.SettingsFile && e.Name == disk.SettingsName:
			err = c.classSettings(f.Class)
		case e.Role == disk.LockFile:
			err = c.dir.ForeignFiles(f, []disk.Entry{e}, func(string, vfs.Info) error {
				c.foreign(path)
				return nil
			})
		}
		return err
	})
}

func (c *checker) foreign(path string) {
	c.note(path, "it is not the store's, and is ignored", "to store it as a key, use 'fsjournal adopt' or 'fsjournal put --file'; else move it away")
}

func (c *checker) version(ctx context.Context, path string, v disk.Version) (failure error) {
	if _, ok := c.unretired[v]; ok {
		return nil
	}
	c.future(v)
	found, err := readContent(ctx, c.dir, c.list, v)
	if errors.Is(err, fs.ErrNotExist) || ctx.Err() != nil { // collected meanwhile, or left to the list
		return ctx.Err()
	}
	defer func() { failure = errors.Join(failure, c.list.Remove(found.name)) }()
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

// keyCheck checks a folder's version files, which come key by key and oldest first.
type keyCheck struct {
	*checker
	folder     disk.Folder
	previous   disk.Entry
	remaining  disk.Entry     // the key's newest file that a repair has left
	movedAside map[int]string // the names of its other files, by the places of their findings
}

func (k *keyCheck) next(ctx context.Context, e disk.Entry) error {
	v, before := e.Version(k.folder), len(k.findings)
	if k.previous.Role == disk.VersionFile && k.previous.Segment == e.Segment {
		k.pair(k.previous.Version(k.folder), v)
	} else {
		k.end()
	}
	k.previous = e
	if err := k.version(ctx, k.dir.Path(v), v); err != nil {
		return err
	}
	last := len(k.findings) - 1
	if last < before || k.findings[last].MovedTo == "" || k.source != nil {
		k.remaining = e
		return nil
	}
	if k.movedAside == nil {
		k.movedAside = map[int]string{}
	}
	k.movedAside[last] = e.Name
	return nil
}

// end says what a repair has meant for the present key.
func (k *keyCheck) end() {
	for i, moved := range k.movedAside {
		switch {
		case k.remaining.Name > moved:
			k.findings[i].Outcome = "the key keeps its newer version"
		case k.remaining.Version(k.folder).Live():
			k.findings[i].Outcome = "the key falls back to " + k.remaining.Name
		default:
			k.findings[i].Outcome = "the key is left without a value"
		}
	}
	k.remaining, k.movedAside = disk.Entry{}, nil
}

// pair checks two successive versions of a key.
func (c *checker) pair(older, newer disk.Version) {
	if older.Time == newer.Time {
		c.note(c.dir.Path(older), filepath.Base(c.dir.Path(newer))+" has the same time, and hides it", "remove the one that is not wanted")
	}
	if _, torn := c.unretired[newer]; torn { // or may be, until a writer restores it
		return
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
