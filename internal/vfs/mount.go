package vfs

import (
	"path/filepath"
	"sync"
)

var mounts sync.Map // folder → FS

// Mount makes [At] return fsys for dir and all below it, until unmount is
// called. It lets tests reach the seam through APIs that take only a path.
func Mount(dir string, fsys FS) (unmount func()) {
	mounts.Store(dir, fsys)
	return func() { mounts.Delete(dir) }
}

// At returns the file system that serves a clean, absolute path.
func At(path string) FS {
	for {
		if fsys, ok := mounts.Load(path); ok {
			return fsys.(FS)
		}
		parent := filepath.Dir(path)
		if parent == path {
			return OS
		}
		path = parent
	}
}
