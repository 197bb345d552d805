package store

import (
	"fmt"
	"path/filepath"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// RequireOutside refuses a folder in the store, where its files would pass for
// keys. Links count as what they lead to, those of classes included.
func (s *Store) RequireOutside(path string) error {
	roots := []string{s.Dir.Root}
	classes, err := s.Dir.Classes()
	for _, class := range classes {
		roots = append(roots, s.Dir.FolderPath(disk.Folder{Class: class}))
	}
	resolved := resolveLinks(path)
	for _, root := range roots {
		if inside, err := filepath.Rel(resolveLinks(root), resolved); err == nil && filepath.IsLocal(inside) {
			return fmt.Errorf("%s lies in the store; name a folder outside it", path)
		}
	}
	return err
}

// resolveLinks follows the links in as much of an absolute path as can be reached.
func resolveLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolveLinks(parent), filepath.Base(path))
	}
	return path
}
