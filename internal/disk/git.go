package disk

import (
	"io/fs"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// GitIgnoreFile is the name of the files that keep a store's working files out of git.
const GitIgnoreFile = ".gitignore"

const (
	metaIgnores = "# The log holds recent values, deleted ones too. Only the settings belong in git.\n*\n!.gitignore\n!retention.json\n"
	rootIgnores = "# Lock files and unfinished writes of fsjournal.\n/*/**/*.lock\n/*/**/" + tempPrefix + "*\n"
)

// IgnoreInGit keeps the store's working files out of git, unless that has been done.
// It adds no rules to a directory that holds other files too. The caller holds the gate.
func (d *Dir) IgnoreInGit() error {
	if info, err := d.FS.Lstat(d.Meta(GitIgnoreFile)); vfs.Ignore(err, fs.ErrNotExist) != nil || info.Size > 0 {
		return err
	}
	shared := false
	err := d.FS.List(d.Root, func(_ string, kind vfs.Kind) { shared = shared || kind == vfs.Regular })
	if err == nil && !shared {
		// It is made here and moved, so that no crash leaves a stray file among the classes.
		err = vfs.ReplaceFile(d.FS, d.Meta("gitignore"), []byte(rootIgnores), d.Perm)
		if err == nil {
			err = vfs.Ignore(d.FS.Rename(d.Meta("gitignore"), vfs.Join(d.Root, GitIgnoreFile)), fs.ErrExist)
		}
	}
	if err == nil {
		err = vfs.ReplaceFile(d.FS, d.Meta(GitIgnoreFile), []byte(metaIgnores), d.Perm)
	}
	if vfs.IsFull(err) {
		return nil // the next writer to open the store tries again
	}
	return err
}
