package vfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// wide encodes a path, if it is absolute in the form that may pass 260 characters.
func wide(path string) (*uint16, error) {
	if filepath.IsAbs(path) && !strings.HasPrefix(path, `\\`) {
		path = `\\?\` + filepath.Clean(path)
	}
	return windows.UTF16PtrFromString(path)
}

type osFile struct {
	*os.File
	locked bool
}

// open shares the file in every way, so that it can be renamed and removed while open.
func open(path string, access, disposition, flags uint32) (File, error) {
	name, err := wide(path)
	if err != nil {
		return nil, pathError("open", path, err)
	}
	const share = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	h, err := retryOpen(func() (windows.Handle, error) {
		return windows.CreateFile(name, access, share, nil, disposition, flags, 0)
	})
	if err != nil {
		return nil, pathError("open", path, err)
	}
	return &osFile{File: os.NewFile(uintptr(h), path)}, nil
}

const readWrite = windows.GENERIC_READ | windows.GENERIC_WRITE

func (osFS) Open(path string) (File, error) {
	return open(path, windows.GENERIC_READ, windows.OPEN_EXISTING, windows.FILE_FLAG_OPEN_REPARSE_POINT)
}

func (osFS) OpenRW(path string) (File, error) {
	return open(path, readWrite, windows.OPEN_EXISTING, windows.FILE_FLAG_OPEN_REPARSE_POINT)
}

// Create ignores the permissions, like Mkdir: both inherit the folder's access list.
func (osFS) Create(path string, _ Perm) (File, error) {
	return open(path, readWrite, windows.CREATE_NEW, windows.FILE_ATTRIBUTE_NORMAL)
}

func (osFS) Mkdir(path string, p Perm) error { return os.Mkdir(path, p.Mode) }
func (osFS) Remove(path string) error        { return retryCall(func() error { return os.Remove(path) }) }
func (o osFS) RemoveDir(path string) error   { return o.Remove(path) }
func (osFS) Stat(path string) (Info, error)  { return stat(path, 0) }
func (osFS) Lstat(path string) (Info, error) { return stat(path, windows.FILE_FLAG_OPEN_REPARSE_POINT) }

func (osFS) Link(from, to string) error {
	err := os.Link(from, to)
	if errors.Is(err, windows.ERROR_INVALID_FUNCTION) || errors.Is(err, windows.ERROR_NOT_SAME_DEVICE) {
		return pathError("link", to, errors.ErrUnsupported)
	}
	return err
}

func (osFS) Rename(from, to string) error {
	source, err1 := wide(from)
	target, err2 := wide(to)
	if err := errors.Join(err1, err2); err != nil {
		return pathError("rename to", to, err)
	}
	return pathError("rename to", to, retryCall(func() error { return windows.MoveFileEx(source, target, 0) }))
}

func (osFS) Describe(dir string) (System, error) {
	name, err := wide(dir)
	if err != nil {
		return System{}, pathError("describe the file system of", dir, err)
	}
	root := make([]uint16, windows.MAX_LONG_PATH)
	if err := windows.GetVolumePathName(name, &root[0], uint32(len(root))); err != nil {
		return System{}, pathError("describe the file system of", dir, err)
	}
	if windows.GetDriveType(&root[0]) == windows.DRIVE_REMOTE {
		return System{Network: "SMB"}, nil
	}
	return System{}, nil
}

func (osFS) Spelling(path string) (string, error) {
	name, err := wide(path)
	if err != nil {
		return "", pathError("name", path, err)
	}
	var found windows.Win32finddata
	h, err := windows.FindFirstFile(name, &found)
	if err != nil {
		return "", pathError("name", path, err)
	}
	return windows.UTF16ToString(found.FileName[:]), windows.FindClose(h)
}

func (o osFS) SyncFile(path string) error { return o.SyncDir(path) }

func (osFS) SyncDir(path string) error {
	f, err := open(path, readWrite, windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func stat(path string, flags uint32) (Info, error) {
	f, err := open(path, windows.FILE_READ_ATTRIBUTES, windows.OPEN_EXISTING, flags|windows.FILE_FLAG_BACKUP_SEMANTICS)
	if err != nil {
		return Info{}, err
	}
	info, err := f.Stat()
	return info, errors.Join(err, f.Close())
}

// Stat goes by the path: a lock file cannot be removed while it is open.
func (l osLock) Stat() (Info, error) { return OS.Lstat(l.Path()) }

func (f *osFile) Stat() (Info, error) {
	var found windows.ByHandleFileInformation
	if err := windows.GetFileInformationByHandle(f.handle(), &found); err != nil {
		return Info{}, pathError("stat", f.Name(), err)
	}
	info := Info{
		Kind: Regular, Mode: fs.ModePerm, ModTime: found.LastWriteTime.Nanoseconds(),
		ID:   ID{uint64(found.VolumeSerialNumber), uint64(found.FileIndexHigh)<<32 | uint64(found.FileIndexLow)},
		Size: int64(found.FileSizeHigh)<<32 | int64(found.FileSizeLow),
	}
	if found.FileAttributes&windows.FILE_ATTRIBUTE_REPARSE_POINT != 0 {
		info.Kind = Other
	} else if found.FileAttributes&windows.FILE_ATTRIBUTE_DIRECTORY != 0 {
		info.Kind = Dir
	}
	return info, nil
}

func (f *osFile) handle() windows.Handle { return windows.Handle(f.Fd()) }

func (f *osFile) SetModTime(t time.Time) error {
	written := windows.NsecToFiletime(t.UnixNano())
	return pathError("set time of", f.Name(), windows.SetFileTime(f.handle(), nil, nil, &written))
}

// lockedByte lies far past any content, since a lock here bars reads and writes.
func lockedByte() *windows.Overlapped { return &windows.Overlapped{OffsetHigh: 1 << 30} }

func (f *osFile) lock(flags uint32) error {
	err := windows.LockFileEx(f.handle(), flags, 0, 1, 0, lockedByte())
	f.locked = err == nil
	return pathError("lock", f.Name(), err)
}

func (f *osFile) TryLock(exclusive bool) (bool, error) {
	flags := uint32(windows.LOCKFILE_FAIL_IMMEDIATELY)
	if exclusive {
		flags |= windows.LOCKFILE_EXCLUSIVE_LOCK
	}
	if err := f.lock(flags); !errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return err == nil, err
	}
	return false, nil
}

func (f *osFile) Lock() error { return f.lock(windows.LOCKFILE_EXCLUSIVE_LOCK) }

func (f *osFile) Unlock() error {
	f.locked = false
	return pathError("unlock", f.Name(), windows.UnlockFileEx(f.handle(), 0, 1, 0, lockedByte()))
}

func (f *osFile) Close() (err error) {
	if f.locked {
		err = f.Unlock() // closing releases it too, but at no set time
	}
	return errors.Join(err, f.File.Close())
}

func (f *osFile) Map(size int, writable bool) ([]byte, func() error, error) {
	protect, access := uint32(windows.PAGE_READONLY), uint32(windows.FILE_MAP_READ)
	if writable {
		protect, access = windows.PAGE_READWRITE, windows.FILE_MAP_WRITE
	}
	mapping, err := windows.CreateFileMapping(f.handle(), nil, protect, 0, uint32(size), nil)
	if err != nil {
		return nil, nil, pathError("map", f.Name(), err)
	}
	addr, err := windows.MapViewOfFile(mapping, access, 0, 0, uintptr(size))
	if err := errors.Join(err, windows.CloseHandle(mapping)); err != nil {
		return nil, nil, pathError("map", f.Name(), err)
	}
	first := *(**byte)(unsafe.Pointer(&addr)) // the view is not Go's memory and never moves
	return unsafe.Slice(first, size), func() error { return windows.UnmapViewOfFile(addr) }, nil
}

func (osFS) Space(dir string) (Space, error) {
	var free, total uint64
	name, err := wide(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, &total, nil)
	}
	return Space{Bytes: int64(total), FreeBytes: int64(free)}, pathError("measure the file system of", dir, err)
}
