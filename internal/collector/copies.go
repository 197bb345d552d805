package collector

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// ErrCopies means that a purge found files which may hold copies of its data, and
// which are not the store's to delete. The error's text names them.
var ErrCopies = errors.New("the store has files that may hold a copy of the data")

func copiesError(paths []string, outcome string) error {
	if len(paths) == 0 {
		return nil
	}
	slices.Sort(paths)
	return fmt.Errorf("%w; %s. Remove these, or move them out of the store, and run it again:\n%s", ErrCopies, outcome, strings.Join(paths, "\n"))
}

var (
	// versionName finds a version's stem and time in the name of a copy.
	versionName = regexp.MustCompile(`^(.*)\.(\d{8}T\d{6}_\d{9}Z)`)
	// copyOf is what file managers put before a name, and copyPrefix also what editors do.
	copyOf     = regexp.MustCompile(`^(?i:copy|backup)(?: \(\d+\))? of `)
	copyPrefix = regexp.MustCompile(`^[.#~$_]|` + copyOf.String())
	// logName matches a commit log or a copy of one, and liveLog those in use.
	logName = regexp.MustCompile(`\blog\.[01]\b`)
	liveLog = regexp.MustCompile(`^log\.[01](\.new)?$`)
)

// copySearch looks for copies of what a purge is about to remove: in the class,
// beside the classes, and in the store's own folder.
type copySearch struct {
	*Collector
	ctx   context.Context
	scope scope

	originals map[disk.Version]bool // the values that will go
	byTime    map[int64][]disk.Version
	origins   map[uint64]bool    // see [disk.Dir.Origin]; nil until needed
	bySize    map[int64][]string // their paths; nil until needed

	named   []string // copies that their names give away
	matched []string // copies that are known only by comparison with the originals

	foundOldName bool
}

// findCopies adds to the scope the old names of keys that were renamed, since the
// versions there hold the same data.
func (c *Collector) findCopies(ctx context.Context, of scope) (*copySearch, error) {
	s := &copySearch{Collector: c, ctx: ctx, scope: of, originals: map[disk.Version]bool{}, byTime: map[int64][]disk.Version{}}
	err := s.followPendingRenames()
	if err == nil {
		err = of.walk(c.dir, s.noteOriginals)
	}
	if err == nil {
		err = c.dir.Walk(disk.Folder{Class: of.class}, s.searchFolder)
	}
	switch {
	case err != nil:
		return nil, err
	case s.foundOldName: // which may have had an earlier one
		return c.findCopies(ctx, of)
	}
	return s, errors.Join(s.searchRoot(), s.searchMeta())
}

func (s *copySearch) noteOriginals(f disk.Folder, entries []disk.Entry) error {
	newest := map[string]int64{}
	var values []disk.Version
	for _, e := range entries {
		if e.Role != disk.VersionFile || !s.scope.covers(f.Key(e.Segment)) {
			continue
		}
		if t, ok := newest[e.Segment]; !ok || e.Time > t {
			newest[e.Segment] = e.Time
		}
		if v := e.Version(f); v.Live() {
			values = append(values, v)
		}
	}
	for _, v := range values {
		if !s.scope.wholeClass() || v.Time < newest[v.Leaf()] {
			s.originals[v] = true
			s.byTime[v.Time] = append(s.byTime[v.Time], v)
		}
	}
	return s.ctx.Err()
}

func (s *copySearch) searchFolder(f disk.Folder, entries []disk.Entry) error {
	for _, e := range entries {
		if e.Role != disk.VersionFile {
			continue
		}
		v := e.Version(f)
		if err := errors.Join(s.examineVersion(v), s.followRename(v)); err != nil {
			return err
		}
	}
	return errors.Join(s.ctx.Err(), s.dir.ForeignFiles(f, entries, func(path string, info vfs.Info) error {
		return s.examine(f, path, info)
	}))
}

func (s *copySearch) followPendingRenames() error {
	pending, err := s.log.PendingOf(s.scope.class)
	for i := 0; i < len(pending) && err == nil; i++ {
		err = s.followRename(pending[i])
	}
	return err
}

// followRename adds a key's old name to the scope, if v is the tombstone of that rename.
func (s *copySearch) followRename(v disk.Version) error {
	if upTo, known := s.scope.oldNames[v.Key]; v.Ext != keys.Moved || s.scope.covers(v.Key) || known && upTo >= v.Time {
		return nil
	}
	name, err := s.log.NewName(v)
	target := disk.Key{Class: v.Class, Name: name}
	if upTo, renamedAgain := s.scope.oldNames[target]; err == nil && (s.scope.covers(target) || renamedAgain && v.Time <= upTo) {
		s.scope.oldNames[v.Key], s.foundOldName = v.Time, true
	}
	return vfs.Ignore(err, fs.ErrNotExist)
}

// examineVersion catches "Copy of KEY.TIME.EXT" and a copied folder, which are valid
// names of other keys. The files of one batch also share a time, but not their origin.
func (s *copySearch) examineVersion(v disk.Version) error {
	sameTime := len(s.byTime[v.Time]) > 0 && !s.originals[v]
	named := copyOf.MatchString(v.Leaf()) && !s.scope.covers(v.Key) && s.namedAfterKey(v.Folder(), keys.LockName(v.Leaf()))
	if !v.Live() || !sameTime && !named {
		return nil
	}
	origin, info, err := s.dir.Origin(v)
	if err != nil {
		return vfs.Ignore(err, fs.ErrNotExist)
	}
	if named && !v.Untouched(info) {
		s.named = append(s.named, s.dir.Path(v))
		return nil
	}
	if err := s.measureOriginals(); err != nil || !sameTime || info.Size == 0 {
		return err
	}
	byHand := !s.origins[0] || !v.Untouched(info) && !s.dir.CameWithCopy(v, info)
	if origin != 0 && s.origins[origin] || origin == 0 && byHand {
		return s.compare(s.dir.Path(v), info.Size)
	}
	return nil
}

// examine judges a foreign file in or below the folder f.
func (s *copySearch) examine(f disk.Folder, path string, info vfs.Info) error {
	if info.Kind != vfs.Regular || info.Size == 0 {
		return nil
	}
	if m := versionName.FindStringSubmatch(filepath.Base(path)); m != nil {
		if f.Class == s.scope.class && (s.scope.wholeClass() || s.namedAfterKey(f, m[1]+".lock")) {
			s.named = append(s.named, path)
			return nil
		}
		if t, err := keys.ParseTime(m[2]); err == nil && len(s.byTime[t.UnixNano()]) > 0 {
			s.matched = append(s.matched, path)
			return nil
		}
	}
	return s.compare(path, info.Size)
}

// namedAfterKey reports whether a name is that of a purged key in f, after any
// number of a copy's prefixes. It is spelt as the key's lock file would be.
func (s *copySearch) namedAfterKey(f disk.Folder, lockName string) bool {
	return slices.ContainsFunc(keysInName(f, lockName), s.scope.covers)
}

// keysInName returns the keys in f that a name may be a copy's name for.
func keysInName(f disk.Folder, lockName string) (found []disk.Key) {
	if leaf, ok := keys.ParseLock(lockName); ok {
		found = append(found, f.Key(leaf))
	}
	if n := len(copyPrefix.FindString(lockName)); n > 0 {
		found = append(found, keysInName(f, lockName[n:])...)
	}
	return found
}

// KeysOfCopies calls visit with each key of a class that a copy of a version's file may be named after.
func (c *Collector) KeysOfCopies(class string, visit func(disk.Key)) error {
	search := func(d *disk.Dir, f disk.Folder, entries []disk.Entry) error {
		named := func(lockName string) {
			for _, k := range keysInName(f, lockName) {
				visit(k)
			}
		}
		for _, e := range entries {
			if e.Role == disk.VersionFile && copyOf.MatchString(e.Segment) {
				named(keys.LockName(e.Segment))
			}
		}
		return d.ForeignFiles(f, entries, func(path string, _ vfs.Info) error {
			if m := versionName.FindStringSubmatch(filepath.Base(path)); m != nil {
				named(m[1] + ".lock")
			}
			return nil
		})
	}
	err := c.dir.Walk(disk.Folder{Class: class}, func(f disk.Folder, entries []disk.Entry) error { return search(c.dir, f, entries) })
	return errors.Join(err, c.dir.WalkAside(class, search))
}

// compare notes a file that has the content of a purged value.
func (s *copySearch) compare(path string, size int64) error {
	if err := s.measureOriginals(); err != nil || len(s.bySize[size]) == 0 {
		return err
	}
	want, err := s.digest(path)
	if err != nil {
		return vfs.Ignore(err, fs.ErrNotExist)
	}
	for _, original := range s.bySize[size] {
		if got, err := s.digest(original); vfs.Ignore(err, fs.ErrNotExist) != nil {
			return err
		} else if got == want {
			s.matched = append(s.matched, path)
			break
		}
	}
	return nil
}

func (s *copySearch) measureOriginals() error {
	if s.bySize != nil {
		return nil
	}
	s.bySize, s.origins = map[int64][]string{}, map[uint64]bool{}
	for v := range s.originals {
		if origin, info, err := s.dir.Origin(v); err == nil {
			s.bySize[info.Size], s.origins[origin] = append(s.bySize[info.Size], s.dir.Path(v)), true
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (s *copySearch) digest(path string) (string, error) {
	if err := s.ctx.Err(); err != nil {
		return "", err
	}
	f, err := s.dir.FS.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close() //nolint:errcheck // it is only read
	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(f, 0, math.MaxInt64)); err != nil {
		return "", err
	}
	return string(hash.Sum(nil)), nil
}

// searchRoot examines what lies beside the class: other files and folders, and the
// same names in other classes, which a copy of the class's folder would have.
func (s *copySearch) searchRoot() error {
	var foreign []disk.Entry
	var classes []string
	err := s.dir.List(disk.Folder{}, func(e disk.Entry) {
		switch {
		case e.Role == disk.Subfolder && e.Segment != s.scope.class:
			classes = append(classes, e.Segment)
		case e.Role == disk.Foreign && e.Name != disk.MetaFolder && e.Name != keys.LostAndFound && e.Name != ".git":
			foreign = append(foreign, e)
		}
	})
	for v := range s.originals {
		for _, v.Class = range classes {
			if _, statErr := s.dir.FS.Lstat(s.dir.Path(v)); statErr == nil {
				err = errors.Join(err, s.examineVersion(v))
			}
		}
	}
	return errors.Join(err, s.dir.ForeignFiles(disk.Folder{}, foreign, func(path string, info vfs.Info) error {
		s.noteLog(path)
		return s.examine(disk.Folder{}, path, info)
	}))
}

// noteLog notes a commit log that is not in use, which may hold any small value.
func (s *copySearch) noteLog(path string) {
	folder, name := filepath.Split(path)
	inUse := folder == s.dir.Meta("") && liveLog.MatchString(name)
	if !inUse && logName.MatchString(name) && strings.Contains(filepath.Base(folder), disk.MetaFolder) {
		s.named = append(s.named, path)
	}
}

// searchMeta finds old commit logs, and copies
// that a person has made among the files that were moved aside.
func (s *copySearch) searchMeta() error {
	err := s.dir.WalkFiles(s.dir.MetaPath(), func(path string, _ vfs.Info) error {
		s.noteLog(path)
		return nil
	})
	return errors.Join(err, s.dir.WalkAside(s.scope.class, func(aside *disk.Dir, f disk.Folder, entries []disk.Entry) error {
		return aside.ForeignFiles(f, entries, func(path string, info vfs.Info) error { return s.examine(f, path, info) })
	}))
}
