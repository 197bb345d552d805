package mishaps

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// file is a version as a person finds it in a folder.
type file struct {
	keys.File
	path string // from the disk's root
}

func (f file) String() string { return strings.TrimPrefix(f.path, storeDir+"/") }

func (f file) deleted() bool { return f.Ext == keys.Deleted || f.Ext == keys.Moved }

// versionPrefix returns the path of a version in the store, up to the end of its time.
func versionPrefix(c *class, key string, t time.Time) string {
	return c.name + "/" + key + "." + keys.FormatTime(t)
}

// filesBelow returns the paths of all files under a folder, in order.
func (w *world) filesBelow(dir string) (files []string) {
	synctest.Wait()
	var folders []string
	w.must(vfs.Ignore(w.shell.List(w.shell.Path(dir), func(name string, kind vfs.Kind) {
		if kind == vfs.Dir {
			folders = append(folders, dir+"/"+name)
		} else {
			files = append(files, dir+"/"+name)
		}
	}), fs.ErrNotExist))
	for _, folder := range folders {
		files = append(files, w.filesBelow(folder)...)
	}
	slices.Sort(files)
	return files
}

// filesOf returns a key's files, oldest first.
func (w *world) filesOf(c *class, key string) (files []file) {
	dir := storeDir + "/" + c.name
	for _, name := range w.filesBelow(dir) {
		if f, ok := keys.ParseFile(path.Base(name)); ok && strings.HasPrefix(name, dir+"/"+key+".") {
			files = append(files, file{f, name})
		}
	}
	return files
}

func (w *world) readFile(name string) string {
	data, err := vfs.ReadFile(w.shell, w.shell.Path(name))
	w.must(err)
	return string(data)
}

// writeFile makes or overwrites a file in place, and flushes it and its folders.
func (w *world) writeFile(name, content string, modified time.Time) {
	full := w.shell.Path(name)
	w.must(vfs.MkdirAll(w.shell, w.shell.Path(path.Dir(name)), vfs.Private))
	w.must(vfs.Touch(w.shell, full, vfs.Private))
	f, err := w.shell.OpenRW(full)
	w.must(err)
	_, err = f.WriteAt([]byte(content), 0)
	w.must(errors.Join(err, f.Truncate(int64(len(content))), f.SetModTime(modified), f.Sync(), f.Close()))
	w.syncFolders(name)
}

// copyTree is cp -r or, if it preserves times and attributes, cp -a. It flushes the copy.
func (w *world) copyTree(from, to string, preserve bool) {
	for _, name := range w.filesBelow(from) {
		source, err := w.shell.Open(w.shell.Path(name))
		w.must(err)
		data, info, err := vfs.ReadAll(source)
		attr, attrErr := source.Attr()
		w.must(errors.Join(err, vfs.Ignore(attrErr, errors.ErrUnsupported), source.Close()))

		target, modified := to+strings.TrimPrefix(name, from), w.now()
		if preserve {
			modified = time.Unix(0, info.ModTime)
		}
		w.writeFile(target, string(data), modified)
		if preserve && len(attr) > 0 {
			f, err := w.shell.OpenRW(w.shell.Path(target))
			w.must(err)
			w.must(errors.Join(f.SetAttr(attr), f.Sync(), f.Close()))
		}
	}
}

func (w *world) syncFolders(name string) {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		w.must(vfs.Ignore(w.shell.SyncDir(w.shell.Path(dir)), fs.ErrNotExist))
	}
}
