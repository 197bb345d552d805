package writer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/retention"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/journalfs/internal/mention"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

// copySearch searches the files that an erasure neither rewrites nor removes. The store's purge recognizes
// copies of its own files; this finds any file that mentions the member.
type copySearch struct {
	journalClass, stateClass string

	db     *persist.DB
	dir    *disk.Dir
	member *mention.Finder
	stored map[string]int64
	found  []string
}

// CheckForCopies returns [persist.ErrCopies] if a file that is not the journal's own may hold a member. stored
// has the newest generation of each projection that keeps state in the store.
func CheckForCopies(ctx context.Context, k *segment.Keyspace, members []string, stored map[string]int64) error {
	s := &copySearch{stateClass: k.Class + segment.StateSuffix, journalClass: k.Class, db: k.DB, dir: storeDir(k), stored: stored}
	for _, member := range members {
		s.member = mention.New(member)
		if err := errors.Join(s.class(ctx, s.journalClass), s.class(ctx, s.stateClass), s.setAside(ctx), s.root(ctx)); err != nil {
			return err
		}
	}
	if len(s.found) == 0 {
		return nil
	}
	slices.Sort(s.found)
	return &copiesError{slices.Compact(s.found)}
}

// copiesError is a [persist.ErrCopies] that has the files' paths.
type copiesError struct{ paths []string }

func (e *copiesError) Error() string {
	return fmt.Sprintf("%v. Remove these, or move them out of the store, and erase again:\n%s", persist.ErrCopies, strings.Join(e.paths, "\n"))
}

func (e *copiesError) Unwrap() error { return persist.ErrCopies }

func (s *copySearch) class(ctx context.Context, class string) error {
	return s.dir.Walk(disk.Folder{Class: class}, func(f disk.Folder, entries []disk.Entry) error {
		for _, e := range entries {
			if e.Role == disk.Foreign || e.Role == disk.VersionFile && !s.isOwn(f.Key(e.Segment)) {
				if err := s.search(ctx, s.dir.In(f, e.Name)); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// isOwn reports whether the journal writes a key.
func (s *copySearch) isOwn(k disk.Key) bool {
	if k.Class == s.stateClass {
		name, _, _ := strings.Cut(k.Name, "/")
		_, stored := s.stored[name]
		return stored
	}
	folder, _ := path.Split(k.Name)
	ownFolders := []string{segment.CheckpointsFolder, segment.IndexFolder, segment.TrimmedFolder, segment.PeersFolder}
	return k.Name == segment.ManifestKey || k.Name == segment.ErasedKey || slices.Contains(ownFolders, folder) || segment.EntriesKey.MatchString(k.Name)
}

// setAside looks through what was moved out of the journal's classes, and old commit logs.
func (s *copySearch) setAside(ctx context.Context) error {
	return s.eachIn(s.dir.Meta(disk.AsideFolder), func(numbered string) error {
		return s.eachIn(numbered, func(path string) error {
			switch filepath.Base(path) {
			case keys.FolderName(s.journalClass), keys.FolderName(s.stateClass), disk.MetaFolder:
				return s.search(ctx, path)
			}
			return nil
		})
	})
}

// names lists a folder, and returns nothing if there is no such folder.
func (s *copySearch) names(folder string) (names []string, err error) {
	info, err := s.dir.FS.Stat(folder)
	if err == nil && info.Kind == vfs.Dir {
		err = s.dir.FS.List(folder, func(name string, _ vfs.Kind) { names = append(names, name) })
	}
	return names, vfs.Ignore(err, fs.ErrNotExist)
}

// eachIn calls fn with each path in a folder.
func (s *copySearch) eachIn(folder string, fn func(path string) error) error {
	names, err := s.names(folder)
	for i := 0; i < len(names) && err == nil; i++ {
		err = fn(vfs.Join(folder, names[i]))
	}
	return err
}

// search searches a file, or all the files in a folder.
func (s *copySearch) search(ctx context.Context, path string) error {
	return s.dir.WalkFiles(path, func(path string, info vfs.Info) (err error) {
		found := s.member.InPath(filepath.ToSlash(strings.TrimPrefix(path, s.dir.Root)))
		if !found && info.Kind == vfs.Regular {
			found, err = s.inFile(ctx, path)
		}
		if found {
			s.found = append(s.found, path)
		}
		return vfs.Ignore(err, fs.ErrNotExist)
	})
}

func (s *copySearch) inFile(ctx context.Context, path string) (bool, error) {
	file, err := s.dir.FS.Open(path)
	if err != nil {
		return false, err
	}
	found, err := s.member.MayBeIn(ctx, file)
	return found, errors.Join(err, file.Close())
}

// root searches what lies beside the journal's classes.
func (s *copySearch) root(ctx context.Context) error {
	var errs []error
	var entries []disk.Entry
	err := s.dir.List(disk.Folder{}, func(e disk.Entry) { entries = append(entries, e) })
	for _, e := range entries {
		switch path := s.dir.In(disk.Folder{}, e.Name); {
		case e.Name == disk.MetaFolder || e.Name == keys.LostAndFound || e.Name == ".git":
		case e.Role != disk.Subfolder:
			errs = append(errs, s.search(ctx, path))
		case e.Segment != s.journalClass && e.Segment != s.stateClass:
			errs = append(errs, s.otherClass(ctx, e.Segment, path))
		}
	}
	return errors.Join(append(errs, err)...)
}

// otherClass searches a class that is a copy of the journal's folder or of its state's, or that has one in it.
// Another journal's class is permanent, by settings that were made for it and not copied from ours.
func (s *copySearch) otherClass(ctx context.Context, class, folder string) error {
	owner := cmp.Or(strings.TrimSuffix(class, segment.StateSuffix), class)
	settings, err := s.db.Retention(owner)
	if err != nil {
		return err
	}
	setFor, err := retention.SetFor(s.dir, owner)
	if err != nil || settings.Permanent && setFor != s.journalClass && setFor != s.stateClass {
		return err
	}
	for _, folder := range []string{folder, vfs.Join(folder, keys.FolderName(s.journalClass)), vfs.Join(folder, keys.FolderName(s.stateClass))} {
		copied, err := s.isCopy(folder)
		if copied {
			err = s.eachIn(folder, func(path string) error { return s.search(ctx, path) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isCopy reports whether a folder is laid out like the journal's or its state's. It goes by names alone, since
// the files that an old copy was made from are gone.
func (s *copySearch) isCopy(folder string) (copied bool, err error) {
	err = s.eachIn(folder, func(path string) error {
		name := filepath.Base(path)
		projection, _ := keys.ParseFolder(name)
		newest, stored := s.stored[projection]
		if !stored && name+"/" != segment.PacksFolder && name+"/" != segment.RecentFolder {
			return nil
		}
		names, err := s.names(path)
		var generations, others int
		for _, inner := range names {
			file, _ := keys.ParseFile(inner)
			copied = copied || file.Ext == segment.LinesExt && segment.EntriesKey.MatchString(name+"/"+file.Leaf)
			if n, err := strconv.ParseInt(inner, 10, 64); err == nil && n <= newest {
				generations++
			} else if !strings.HasPrefix(inner, ".") {
				others++
			}
		}
		copied = copied || stored && generations > 0 && others == 0
		return err
	})
	return copied, err
}
