package collector

import (
	"io/fs"
	"math"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/retention"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// mustKeep reports whether a file that retention gives up may hold something that
// no program ever saw as the key's value, and so goes aside. That is a version
// hidden by another with the same time, or one that a person changed, unless the
// change provably came while the version was current. next is the version after
// v, or zero.
func (s *sweep) mustKeep(p plan, v, next disk.Version, info vfs.Info) (bool, error) {
	switch {
	case s.mode == purging:
		return false, nil
	case v.Ext == keys.Deleted:
		return info.Size > 0, nil
	case tied(v, next), p.unproven:
		return true, nil
	case v.Untouched(info) && info.ModTime == v.Time:
		return false, nil
	case v.Untouched(info): // the file system's times are too coarse to show a quick edit
		edited, err := s.dir.EditedInPlace(v)
		return edited, vfs.Ignore(err, fs.ErrNotExist)
	}
	end, err := s.currentUntil(p, v, next)
	if err != nil || end > s.now { // a time in the future proves nothing
		return true, err
	}
	changed := max(info.ModTime, info.ChangeTime) // a file moved or copied in may keep its ModTime
	margin := timestampLag(changed)
	if next.Ext != "" && p.horizon > changed {
		// GC may have removed a version between the two before it heard of this file.
		// It hears well within this margin, and then takes this file first.
		margin = quietPeriod
	}
	return retention.Later(changed, margin) >= end, nil
}

func tied(v, next disk.Version) bool { return next.Ext != "" && next.Time == v.Time }

// currentUntil returns the earliest time at which v may have been superseded or
// have expired.
func (s *sweep) currentUntil(p plan, v, next disk.Version) (int64, error) {
	end := p.policy.Deadline(v, s.now)
	if next.Ext == "" {
		return end, nil
	}
	// A name may be dated later than its file was made.
	info, err := s.dir.FS.Lstat(s.dir.Path(next))
	if err != nil {
		return math.MinInt64, vfs.Ignore(err, fs.ErrNotExist)
	}
	if info.ChangeTime != 0 {
		end = min(end, info.ChangeTime)
	}
	return min(end, next.Time, info.ModTime), nil
}

// timestampLag returns how far a file's timestamp may be behind the change that set it.
func timestampLag(timestamp int64) time.Duration {
	if timestamp%int64(10*time.Millisecond) == 0 {
		return 2 * time.Second // FAT
	}
	return 20 * time.Millisecond // a tick of the kernel's clock
}
