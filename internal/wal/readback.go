package wal

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/parallel"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// records calls each for some records, in order.
type records func(each func(Record) error) error

// flushRecords makes the files of some records durable, and makes sure of it.
//
// The system writes files out in the background. If that fails, it marks them clean,
// and may tell only the first program that flushes. So a file is read back from the
// device, unless the flush would have heard of any failure since it was written.
func (l *Log) flushRecords(files *disk.FlushSet, all records) error {
	if err := l.dir.Flush(files); err != nil {
		return err
	}
	var unproven []Op
	readBack := func() error {
		defer func() { unproven = unproven[:0] }()
		return parallel.For(len(unproven), disk.ParallelIO(), func(i int) error { return l.readBack(unproven[i]) })
	}
	allProven := files.AllProven()
	err := all(func(r Record) error {
		if allProven && r.Pos >= l.joinedAt {
			return errRestProven
		}
		// A large value was flushed, through the descriptor that wrote it, before it was logged.
		for _, op := range r.Ops {
			if len(op.Data) > 0 && (r.Pos < l.joinedAt || !files.Proven(op.Folder())) {
				unproven = append(unproven, op)
			}
		}
		if len(unproven) < 256 {
			return nil
		}
		return readBack()
	})
	return cmp.Or(vfs.Ignore(err, errRestProven), readBack())
}

// errRestProven ends a reading of the records early.
var errRestProven = errors.New("no later file needs to be read back")

func (l *Log) readBack(op Op) error {
	state, err := l.compare(op, true)
	if err == nil && state == torn {
		return fmt.Errorf("%s: %w", l.dir.Path(op.Version), errWriteLost)
	}
	return disk.IgnoreRemoved(err)
}

var errWriteLost = fmt.Errorf("the disk has failed to write the file: %w", syscall.EIO)

// fileSet is the files that some records add.
type fileSet struct {
	disk.FlushSet
	spooled []Op
}

func (s *fileSet) add(r Record) {
	for _, op := range r.Ops {
		s.AddFile(op.Version)
		if op.Temp != "" {
			s.spooled = append(s.spooled, Op{Version: op.Version, Temp: op.Temp})
		}
	}
}

// dropSpooled is for when the files are durable under their own names.
func (s *fileSet) dropSpooled(d *disk.Dir) error {
	for _, op := range s.spooled {
		if err := d.DropSpooled(op.Folder(), op.Temp); err != nil {
			return err
		}
	}
	return nil
}
