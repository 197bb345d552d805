package disk

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

const sampleTime = "20270102T143605_123456789Z"

func TestPathsAreEscapedAndLeadBackToTheirKeys(t *testing.T) {
	d := At(t.TempDir())
	for name, stem := range map[string]string{
		"k": "c/k", "a/b/k.md": "c/a/b/k.md", "../k": "c/%2E%2E/k", "a//": "c/a/%/%", "x.lock/a:b": "c/x%2Elock/a%3Ab",
	} {
		v, base := version(name), filepath.Join(d.Root, filepath.FromSlash(stem))
		assert.Equal(t, base+"."+sampleTime+".txt", d.Path(v))
		assert.Equal(t, base+".lock", d.LockPath(v.Key))

		var f Folder
		segments := strings.Split(stem, "/")
		for _, segment := range segments[:len(segments)-1] {
			child := f.Child(Classify(f, segment, vfs.Dir).Segment)
			parent, _ := child.Parent()
			assert.Equal(t, f, parent)
			f = child
		}
		e := Classify(f, filepath.Base(d.Path(v)), vfs.Regular)
		assert.Equal(t, v, e.Version(f))
	}
}

func TestClassify(t *testing.T) {
	const file = "k." + sampleTime + ".txt"
	for _, c := range []struct {
		in   Folder
		name string
		kind vfs.Kind
		want Role
	}{
		{Folder{}, "c", vfs.Dir, Subfolder},
		{Folder{}, "c", vfs.Other, Subfolder}, // a class may be a link
		{Folder{}, "c", vfs.Regular, Foreign},
		{Folder{}, MetaFolder, vfs.Dir, Foreign},
		{Folder{}, file, vfs.Regular, Foreign},
		{class, "sub", vfs.Dir, Subfolder},
		{class, "sub", vfs.Other, Foreign},
		{class, ".git", vfs.Dir, Foreign},
		{class, file, vfs.Regular, VersionFile},
		{class, file, vfs.Other, Foreign},
		{class, file, vfs.Dir, Foreign},
		{class, file + "~", vfs.Regular, Foreign},
		{class, "k.20270230T143605_123456789Z.txt", vfs.Regular, Foreign},
		{Folder{"c", strings.Repeat("d/", 32)}, file, vfs.Regular, Foreign},
		{class, "k.lock", vfs.Regular, LockFile},
		{class, ".tmp-ABCDEFGHIJKLMN27-1", vfs.Regular, TempFile},
		{class, ".tmp-ABCDEFGHIJKLMN27-x", vfs.Regular, Foreign},
		{class, ".tmp-abcdefghijklmn27-1", vfs.Regular, Foreign},
		{class, ".tmp-A-1", vfs.Regular, Foreign},
	} {
		assert.Equal(t, c.want, Classify(c.in, c.name, c.kind).Role, c)
	}
}

func TestUntouchedAllowsOnlyForCoarseTimestamps(t *testing.T) {
	v := version("k")
	for modTime, want := range map[int64]bool{
		v.Time:                           true,
		v.Time / 100 * 100:               true, // NTFS
		v.Time / 2e9 * 2e9:               true, // FAT
		v.Time + int64(time.Microsecond): false,
		v.Time/2e9*2e9 + 4e9:             false,
	} {
		assert.Equal(t, want, v.Untouched(vfs.Info{ModTime: modTime}), modTime)
	}
}
