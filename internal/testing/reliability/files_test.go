package reliability

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

const metaFolder = ".fsjournal"

// tree is the content of every file under a folder, by its slash-separated path.
// A folder's own path ends in a slash.
type tree map[string]string

// readTree leaves out git's ignore files, the classes' settings and the folders of the given names.
func readTree(dir string, except ...string) (tree, error) {
	fsys, t := vfs.At(dir), tree{}
	var walk func(string) error
	walk = func(prefix string) error {
		kinds := map[string]vfs.Kind{}
		err := fsys.List(filepath.Join(dir, prefix), func(name string, kind vfs.Kind) { kinds[name] = kind })
		for name, kind := range kinds {
			switch {
			case err != nil || slices.Contains(except, name) || name == ".gitignore" || name == ".retention.json":
			case kind == vfs.Dir:
				t[prefix+name+"/"], err = "", walk(prefix+name+"/")
			default:
				var data []byte
				data, err = vfs.ReadFile(fsys, filepath.Join(dir, prefix, name))
				t[prefix+name] = string(data)
			}
		}
		return vfs.Ignore(err, fs.ErrNotExist)
	}
	return t, walk("")
}

func (t tree) names() []string { return slices.Sorted(maps.Keys(t)) }

// holding returns the files that have some text in them.
func (t tree) holding(text string) []string {
	return slices.DeleteFunc(t.names(), func(name string) bool { return !strings.Contains(t[name], text) })
}

// state reads the classes as a person would: the last name of each key wins. It
// is an error if any version, however old, is not whole. The keys need no escapes.
func (t tree) state(classes []string) (state, error) {
	s := state{}
	for _, name := range t.names() {
		dir, base := path.Split(name)
		file, ok := keys.ParseFile(base)
		key := id(dir + file.Leaf)
		if class, _ := key.split(); !ok || !slices.Contains(classes, class) {
			continue
		}
		if file.Ext == keys.Deleted || file.Ext == keys.Moved {
			delete(s, key)
		} else if s[key] = labelOf([]byte(t[name])); strings.HasPrefix(string(s[key]), damaged) {
			return nil, fmt.Errorf("%s is %s", name, s[key])
		}
	}
	return s, nil
}

// versionPath returns where a person would put a text version of a key.
func versionPath(dir string, key id, t time.Time) string {
	folder, leaf := path.Split(string(key))
	return filepath.Join(dir, folder, keys.File{Leaf: leaf, Time: t, Ext: "txt"}.Name())
}

// writeByHand makes or overwrites a file in place, and flushes nothing.
func writeByHand(path, content string) error {
	fsys := vfs.At(path)
	if err := vfs.Touch(fsys, path, vfs.Private); err != nil {
		return err
	}
	f, err := fsys.OpenRW(path)
	if err != nil {
		return err
	}
	_, err = f.WriteAt([]byte(content), 0)
	return errors.Join(err, f.Truncate(int64(len(content))), f.Close())
}

// spoil changes a value's first byte in the log, and returns the log's path.
func spoil(dir, value string) (path string, err error) {
	files, err := readTree(filepath.Join(dir, metaFolder))
	logs := files.holding(value)
	if err != nil || len(logs) != 1 {
		return "", errors.Join(err, fmt.Errorf("%q is in the logs %v", value, logs))
	}
	path = filepath.Join(dir, metaFolder, logs[0])
	return path, writeByHand(path, strings.Replace(files[logs[0]], value, "?"+value[1:], 1))
}
