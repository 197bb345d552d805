package writer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/disk"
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

	dir    *disk.Dir
	member *mention.Finder
	stored map[string]bool // the projections that keep state in the store
	found  []string
}

// CheckForCopies returns [persist.ErrCopies] if a file that is not the journal's own may hold the member. stored
// says which projections keep state in the store.
func CheckForCopies(ctx context.Context, k *segment.Keyspace, member string, stored map[string]bool) error {
	dir := disk.At(filepath.Dir(segment.ClassFolder(k.DB, k.Class)))
	s := &copySearch{stateClass: k.Class + segment.StateSuffix, journalClass: k.Class, dir: dir, member: mention.New(member), stored: stored}
	err := errors.Join(s.class(ctx, s.journalClass), s.class(ctx, s.stateClass), s.setAside(ctx))
	if err != nil || len(s.found) == 0 {
		return err
	}
	slices.Sort(s.found)
	return fmt.Errorf("%w. Remove these, or move them out of the store, and erase again:\n%s", persist.ErrCopies, strings.Join(s.found, "\n"))
}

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
		return s.stored[name]
	}
	folder, _ := path.Split(k.Name)
	return k.Name == segment.ManifestKey || k.Name == segment.ErasedKey || folder == segment.CheckpointsFolder || folder == segment.IndexFolder || segment.EntriesKey.MatchString(k.Name)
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

// eachIn calls fn with each path in a folder. It does nothing if there is no such folder.
func (s *copySearch) eachIn(folder string, fn func(path string) error) error {
	var paths []string
	info, err := s.dir.FS.Stat(folder)
	if err == nil && info.Kind == vfs.Dir {
		err = s.dir.FS.List(folder, func(name string, _ vfs.Kind) { paths = append(paths, vfs.Join(folder, name)) })
	}
	for _, path := range paths {
		if err := fn(path); err != nil {
			return err
		}
	}
	return vfs.Ignore(err, fs.ErrNotExist)
}

// search searches a file, or all the files in a folder.
func (s *copySearch) search(ctx context.Context, path string) error {
	info, err := s.dir.FS.Lstat(path)
	if err != nil {
		return vfs.Ignore(err, fs.ErrNotExist)
	}
	if info.Kind == vfs.Dir {
		return s.eachIn(path, func(path string) error { return s.search(ctx, path) })
	}
	inStore := filepath.ToSlash(strings.TrimPrefix(path, s.dir.Root))
	found := s.member.InPath(inStore)
	if !found && info.Kind == vfs.Regular {
		found, err = s.inFile(ctx, path)
	}
	if found {
		s.found = append(s.found, path)
	}
	return vfs.Ignore(err, fs.ErrNotExist)
}

func (s *copySearch) inFile(ctx context.Context, path string) (bool, error) {
	file, err := s.dir.FS.Open(path)
	if err != nil {
		return false, err
	}
	found, err := s.member.MayBeIn(ctx, file)
	return found, errors.Join(err, file.Close())
}
