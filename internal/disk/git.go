package disk

import (
	"io/fs"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// GitIgnoreFile is the name of the files that keep a store's working files out of git.
const GitIgnoreFile = ".gitignore"

const (
	metaIgnores = "# The log holds recent values, deleted ones too. It does not belong in git.\n*\n!.gitignore\n!clock.json\n"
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
	// It is made here and moved, so that no crash leaves a stray file among the classes.
	if made := d.Meta("gitignore"); err == nil && !shared && vfs.ReplaceFile(d.FS, made, []byte(rootIgnores), d.Perm) == nil {
		_ = d.FS.Rename(made, vfs.Join(d.Root, GitIgnoreFile)) // a store needs no right to write there
	}
	err = vfs.ReplaceFile(d.FS, d.Meta(GitIgnoreFile), []byte(metaIgnores), d.Perm)
	if vfs.IsFull(err) {
		return nil // the next writer to open the store tries again
	}
	return err
}
