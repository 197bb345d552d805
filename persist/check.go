package persist

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/keys"
)

// Finding is something that [Check] has to say about a path.
type Finding struct {
	Path    string
	Damage  bool // as opposed to something that is only odd, such as a foreign file
	Problem string
	Advice  string
	MovedTo string // where a repair has put it
}

// CheckOptions configures [Check].
type CheckOptions struct {
	// Repair moves damaged files into .fsjournal/aside. It deletes nothing. A key
	// falls back to its previous version, or is absent.
	Repair bool
	// Progress hears of the bytes read so far. The total is -1.
	Progress Progress
}

// maxValidated is the size above which a file is read but not parsed.
const maxValidated = 256 << 20

// Check reads every file of a store, which may be in use or too damaged to open,
// and returns what it finds in order of the paths. Without a repair it changes
// nothing. It cannot judge text and bytes: any content is a valid edit by hand.
func Check(ctx context.Context, dir string, opts *CheckOptions) ([]Finding, error) {
	if err := requireStore(dir); err != nil {
		return nil, err
	}
	d, err := dirAt(dir)
	if err != nil {
		return nil, err
	}
	c := &checker{CheckOptions: *cmp.Or(opts, new(CheckOptions)), dir: d}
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

type checker struct {
	CheckOptions
	dir       *disk.Dir
	settings  *gc.Settings            // nil if they cannot be read
	unretired map[disk.Version]wal.Op // files that the next writer restores from the log
	read      int64
	findings  []Finding
}

func (c *checker) note(path, problem, advice string) {
	c.findings = append(c.findings, Finding{Path: path, Problem: problem, Advice: advice})
}

// damage records a finding, and has repair, which may be nil, mend it if asked to.
func (c *checker) damage(path, problem, advice string, repair func(path string) (string, error)) (err error) {
	finding := Finding{Path: path, Damage: true, Problem: problem, Advice: advice}
	if c.Repair && repair != nil {
		finding.MovedTo, err = repair(path)
	}
	c.findings = append(c.findings, finding)
	return err
}

func (c *checker) meta() (err error) {
	formatted, err := isFormatted(c.dir)
	if err != nil {
		return err
	}
	if c.settings, err = gc.LoadSettings(c.dir); err != nil {
		c.settings = nil
		err = c.metaDamage(err, "mend it by hand; a repair makes every class keep all its versions", c.dir.MoveAside)
	}
	if err != nil {
		return err
	}
	log, err := wal.OpenReadOnly(disk.At(c.dir.Root), formatted)
	if err != nil {
		return c.metaDamage(err, "a repair starts a new log; writes of the last seconds before a crash may then be missing or partial", c.replaceLog)
	}
	c.unretired = log.Unretired()
	if err := log.Close(); err != nil || len(c.unretired) == 0 {
		return err
	}
	if obstacle := c.obstacleToRecovery(); obstacle != nil {
		return c.damage(obstacle.Path, "a committed write's file cannot be made: "+cause(obstacle.Err),
			"remove the cause; a repair restores the other writes, and moves the log aside with this one in it", c.replaceLog)
	}
	if len(c.unretired) > 0 {
		c.note(c.dir.MetaPath(), fmt.Sprintf("the store was not closed, and %d writes are safe only in its log", len(c.unretired)),
			"open it for writing, say with 'fsjournal gc', before copying its class folders")
	}
	return nil
}

// obstacleToRecovery returns a file that the next writer could not make, or nil.
// Without a repair it may change nothing, and so finds only what a look at the path shows.
func (c *checker) obstacleToRecovery() *wal.ApplyError {
	if c.Repair {
		log, err := openWritable(disk.At(c.dir.Root), slog.New(slog.DiscardHandler), time.Now().UnixNano())
		if err == nil {
			c.unretired = nil
			_ = log.Close() // the files are restored, and the check of them follows
		}
		obstacle, _ := errors.AsType[*wal.ApplyError](err)
		return obstacle
	}
	for v := range c.unretired {
		if _, err := c.dir.FS.Lstat(c.dir.Path(v)); vfs.Ignore(err, fs.ErrNotExist) != nil {
			return &wal.ApplyError{Path: c.dir.Path(v), Err: err}
		}
	}
	return nil
}

// aside lists the files that were moved aside before this check.
func (c *checker) aside() error {
	folder := c.dir.Meta(disk.AsideFolder)
	err := c.dir.WalkFiles(folder, func(path string, _ vfs.Info) error {
		c.note(path, "it was moved aside by GC, a recovery or a repair, and may hold an edit by hand",
			"to make it a key's value, use 'fsjournal put --file'; then remove it")
		return nil
	})
	if err != nil {
		return c.damage(folder, "it cannot be listed: "+err.Error(), adviceUnreadable, nil)
	}
	return nil
}

func (c *checker) metaDamage(err error, advice string, repair func(string) (string, error)) error {
	if damage, ok := errors.AsType[*DamageError](err); ok {
		return c.damage(damage.Path, damage.Err.Error(), advice, repair)
	}
	return err
}

func (c *checker) replaceLog(string) (movedTo string, err error) {
	err = behindGate(c.dir, func() error {
		if writers, _, err := c.dir.Writers(); err != nil || writers > 0 {
			return cmp.Or(err, errors.New("stop the programs that have the store open, then repair it"))
		}
		return wal.Replace(c.dir, time.Now().UnixNano())
	})
	if err != nil {
		return "", err
	}
	return c.dir.Meta(disk.AsideFolder), nil
}

const adviceUnreadable = "check its owner and mode, and the disk; or copy it from a backup"

func (c *checker) folder(ctx context.Context, f disk.Folder) error {
	var entries []disk.Entry
	if err := c.dir.List(f, func(e disk.Entry) { entries = append(entries, e) }); errors.Is(err, disk.ErrUnreachable) {
		return c.damage(c.dir.FolderPath(f), "it is a link that leads nowhere", "mount the disk that it leads to, or remove it", nil)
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
		case e.Role == disk.LockFile:
			err = c.dir.ForeignFiles(f, entries[i:i+1], func(string, vfs.Info) error {
				c.foreign(path)
				return nil
			})
		case e.Role == disk.VersionFile:
			if next := entries[min(i+1, len(entries)-1)]; next != e && next.Segment == e.Segment && next.Time == e.Time {
				c.note(path, next.Name+" has the same time, and hides it", "remove the one that is not wanted")
			}
			err = c.version(path, disk.Version{Key: f.Key(e.Segment), Time: e.Time, Ext: e.Ext})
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

// cause leaves out the path, which a finding has already.
func cause(err error) string {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return err.Error()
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
	return err == nil && policy.Permanent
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
	if c.Progress != nil {
		defer c.Progress(c.read, -1)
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
