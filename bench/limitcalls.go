package main

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/bench/internal/kv"
)

// bareCalls is the system calls that one operation of a row cannot do without, as long as writes are durable and
// values are files. They check nothing, and no other process could take part.
type bareCalls struct {
	commits  int  // flushes of a log, which goroutines share
	files    int  // new ones, which are flushed together at the end
	rows     int  // if not 0, the new files replace this many in turn, and the old ones are removed at the end
	lockFile bool // is moved to a new name and locked
}

// contestant makes the calls for n operations.
func (c bareCalls) contestant(n, goroutines int) harness.Contestant {
	value := flat(1, usualValue).value(0)
	return harness.Contestant{Name: "limit-calls", Run: func(t *harness.Trial) error {
		o := kv.Options{Writes: n * c.commits, ValueSize: len(value)}
		files, err := kv.LimitCreate.Open(t.Dir, o)
		if err != nil {
			return err
		}
		makeFile := func(i int) error { return files.Put(strconv.Itoa(i), value) }
		locks, err := makeLockFiles(t.Dir, goroutines)
		if err := errors.Join(err, harness.Parallel(c.rows, 1, makeFile), harness.SyncFileSystem(t.Dir)); err != nil {
			return err
		}
		return withStore(kv.LimitLog, t.Dir, o, func(log kv.Store) error {
			operation := func(i int) (err error) {
				for j := 0; j < c.commits && err == nil; j++ {
					err = log.Put("key", value)
				}
				for j := 0; j < c.files && err == nil; j++ {
					err = makeFile(c.rows + i*c.files + j)
				}
				if c.lockFile && err == nil {
					err = locks.use(filepath.Join(t.Dir, strconv.Itoa(i)+".lock"))
				}
				return err
			}
			removeOld := func() error {
				const waitingForDevice = 8 // goroutines
				if c.rows == 0 {
					return nil
				}
				return harness.Parallel(n*c.files, waitingForDevice, func(i int) error { return os.Remove(kv.BarePath(t.Dir, strconv.Itoa(i))) })
			}
			return t.Time(t.Repeat(n, goroutines, operation), removeOld, files.Close)
		})
	}}
}

// lockFiles holds the paths of the lock files that are free.
type lockFiles chan string

func makeLockFiles(dir string, n int) (lockFiles, error) {
	free := make(lockFiles, n)
	return free, harness.Parallel(n, 1, func(i int) error {
		path := filepath.Join(dir, "first-"+strconv.Itoa(i)+".lock")
		free <- path
		return os.WriteFile(path, nil, 0o600)
	})
}

// use locks a free file, moves it to a path, and frees it.
func (free lockFiles) use(path string) error {
	old := <-free
	defer func() { free <- path }()
	fd, err := unix.Open(old, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return errors.Join(unix.Flock(fd, unix.LOCK_EX), unix.Rename(old, path), unix.Close(fd))
}
