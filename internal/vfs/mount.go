package vfs

import (
	"path/filepath"
	"sync"
	"sync/atomic"
)

var (
	mounts  sync.Map    // folder → FS
	mounted atomic.Bool // whether there has ever been one
)

// Mount makes [At] return fsys for dir and all below it, until unmount is
// called. It lets tests reach the seam through APIs that take only a path.
func Mount(dir string, fsys FS) (unmount func()) {
	mounted.Store(true)
	mounts.Store(dir, fsys)
	return func() { mounts.Delete(dir) }
}

// At returns the file system that serves a clean, absolute path.
func At(path string) FS {
	for mounted.Load() {
		if fsys, ok := mounts.Load(path); ok {
			return fsys.(FS)
		}
		parent := filepath.Dir(path)
		if parent == path {
			break
		}
		path = parent
	}
	return OS
}
