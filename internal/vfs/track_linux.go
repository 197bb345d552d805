package vfs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// trackable lists the file systems that give a folder a new change time, and queue an inotify event,
// while they hold the folder's lock for a change of its names.
var trackable = []uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC}

const (
	foldsCase   = 0x40000000 // FS_CASEFOLD_FL, which x/sys lacks
	nameEvents  = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO
	maxTracked  = 1 << 18 // names between two calls of Changes
	drainPause  = 4 * time.Millisecond
	longestTick = 20 * time.Millisecond // of the kernel's coarse clock, twice over
)

var errMissedChanges = errors.New("changes were missed")

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, the ID is unknown
	return strings.TrimSpace(string(id))
})

func (osFS) BootID() string { return bootID() }

// osTracker uses inotify without fsnotify, whose channel cannot say that the kernel's queue is empty.
type osTracker struct {
	dir     *osFile
	inotify *os.File
	conn    syscall.RawConn
	changed chan struct{}

	mu     sync.Mutex
	buf    [16 << 10]byte
	last   map[string]uint32 // each name's last event
	missed bool
}

func (osFS) Track(dir string) (Tracker, error) {
	if kind, err := fileSystemType(dir); err != nil {
		return nil, err
	} else if !slices.Contains(trackable, kind) {
		return nil, errors.ErrUnsupported
	}
	f, err := open(dir, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	// Where names are folded, an event need not have the spelling that a listing has.
	if flags, err := unix.IoctlGetUint32(f.fd, unix.FS_IOC_GETFLAGS); err == nil && flags&foldsCase != 0 {
		return nil, errors.Join(errors.ErrUnsupported, f.Close())
	}
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, errors.Join(pathError("watch", dir, err), f.Close())
	}
	t := &osTracker{dir: f, inotify: os.NewFile(uintptr(fd), "inotify"), changed: make(chan struct{}, 1), last: map[string]uint32{}}
	// By its descriptor, since the path may lead to another folder by now.
	if _, err = unix.InotifyAddWatch(fd, f.procPath(), nameEvents); err == nil {
		t.conn, err = t.inotify.SyscallConn()
	}
	if err != nil {
		t.Close()
		return nil, pathError("watch", dir, err)
	}
	go t.keepDraining()
	return t, nil
}

// keepDraining keeps the kernel's short queue from overflowing, until Close.
func (t *osTracker) keepDraining() {
	for t.conn.Read(t.drain) == nil {
		time.Sleep(drainPause)
	}
}

// drain empties the kernel's queue, and reports whether that held anything.
func (t *osTracker) drain(fd uintptr) (found bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for !t.missed {
		n, err := unix.Read(int(fd), t.buf[:]) // which never waits, and so is never interrupted
		if errors.Is(err, unix.EAGAIN) {
			break
		}
		found, t.missed = true, err != nil || len(t.last) > maxTracked
		// In an inotify_event the mask is at 4, and the length of the padded name at 12.
		for at := 0; at < n; {
			mask, size := binary.NativeEndian.Uint32(t.buf[at+4:]), int(binary.NativeEndian.Uint32(t.buf[at+12:]))
			at += unix.SizeofInotifyEvent + size
			t.last[string(bytes.TrimRight(t.buf[at-size:at], "\x00"))] = mask
			t.missed = t.missed || mask&nameEvents == 0 // an overflow, or the end of the watch
		}
	}
	if found {
		select {
		case t.changed <- struct{}{}:
		default:
		}
	}
	return found
}

func (t *osTracker) Changed() <-chan struct{} { return t.changed }

func (t *osTracker) List(each func(string, Kind)) error { return t.dir.list(each) }

func (t *osTracker) Stat(settle bool) (Info, error) {
	info, err := t.dir.Stat()
	if err != nil || !settle {
		return info, err
	}
	settled := info.ChangeTime
	if settled%int64(time.Second) == 0 { // the file system may keep only seconds
		settled += int64(time.Second)
	}
	// Files get their times from the coarse clock, or later ones.
	for {
		var now unix.Timespec
		if err := unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now); err != nil || settled-now.Nano() > int64(longestTick) {
			info.ChangeTime = 0
			return info, err
		} else if now.Nano() > settled {
			return info, nil
		}
		time.Sleep(time.Millisecond)
	}
}

func (t *osTracker) Changes(each func(string, Kind, bool)) error {
	// A change that has its time but no event yet holds the folder's lock, for which any listing waits.
	var buf [512]byte
	if err := t.dir.do("list", func() error { _, err := unix.Getdents(t.dir.fd, buf[:]); return err }); err != nil {
		return err
	}
	if err := t.conn.Control(func(fd uintptr) { t.drain(fd) }); err != nil {
		return err
	}
	t.mu.Lock()
	last, missed := t.last, t.missed
	t.last = map[string]uint32{}
	t.mu.Unlock()
	if missed {
		return pathError("watch", t.dir.path, errMissedChanges)
	}
	for name, mask := range last {
		if mask&unix.IN_DELETE != 0 {
			each(name, Other, false)
			continue
		}
		// An event does not tell a file from a link, nor a move from an exchange of two names.
		switch info, err := t.dir.lstatAt(name); {
		case err == nil:
			each(name, info.Kind, true)
		case !errors.Is(err, fs.ErrNotExist):
			t.mu.Lock()
			t.missed = true
			t.mu.Unlock()
			return err
		case mask&unix.IN_ISDIR != 0:
			each(name, Dir, mask&unix.IN_MOVED_FROM == 0)
		default: // a name that has gone since the drain still existed then
			each(name, Regular, mask&unix.IN_MOVED_FROM == 0)
		}
	}
	return nil
}

// Close has nothing to lose, and so reports no error.
func (t *osTracker) Close() {
	_ = t.dir.Close()
	go t.inotify.Close() //nolint:errcheck // it takes milliseconds, and nothing depends on it
}
