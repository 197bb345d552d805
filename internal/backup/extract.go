package backup

import (
	"context"
	"crypto/rand"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// Extract restores one key of a backup, or its class if it has no name, and calls use with the
// directory of the result. That lies among what an open store keeps aside, until use returns. So
// if a crash leaves it behind, a check lists it and a purge reaches it.
func Extract(ctx context.Context, s *store.Store, from Source, k disk.Key, progress func(done, total int64), use func(dir string) error) error {
	aside := s.Dir.Meta(disk.AsideFolder)
	dir := filepath.Join(aside, "restore-"+rand.Text()[:8])
	if err := s.WhileOpenWritable(ctx, func(context.Context) error {
		return vfs.Ignore(s.Dir.FS.Mkdir(aside, s.Dir.Perm), fs.ErrExist)
	}); err != nil {
		return err
	}
	defer func() { // an error from here would hide that use has succeeded
		if err := vfs.Ignore(vfs.RemoveTree(s.Dir.FS, dir), fs.ErrNotExist); err != nil {
			s.Logger.Warn("a restore has left files behind, which may be removed", "folder", dir, "error", err)
		}
	}()

	class := keys.FolderName(k.Class) + separator
	wanted := func(name string) bool {
		if !strings.HasPrefix(name, class) {
			return isMeta(name)
		}
		v := versionNamed(name)
		return isSettings(name) || v.Ext != "" && (k.Name == "" || v.Name == k.Name)
	}
	if _, err := restoreSome(ctx, from, dir, wanted, store.Options{ReadOnly: true, Now: s.Now, Logger: s.Logger}, progress); err != nil {
		return err
	}
	return use(dir)
}
