package check

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/retention"
	"github.com/fsjournal/fsjournal/internal/store"
)

// futureAfter returns the time past which a version is from the future. A clock that
// has not been set cannot tell.
func futureAfter(now int64) int64 {
	if now < retention.EarliestTime {
		return retention.Never
	}
	return retention.Later(now, retention.ClockTolerance)
}

const fromTheFuture = "it is dated in the future, as all later versions of its key will be, and so expires late"

// future notes a version that is dated in the future.
func (c *checker) future(v disk.Version) {
	if v.Time > futureAfter(time.Now().UnixNano()) {
		c.note(c.dir.Path(v), fromTheFuture,
			"if the clock is right, stop the programs that have the store open and run a repair, which dates it now")
	}
}

// redate gives the present date to the versions that are from the future, in their order.
// It leaves them alone while a program has the store open for writing.
func (c *checker) redate() error {
	isFuture := func(f Finding) bool { return f.Problem == fromTheFuture }
	if !slices.ContainsFunc(c.findings, isFuture) {
		return nil
	}
	// This retires the log, which could otherwise bring the old names back.
	s, err := store.Open(c.dir.Root, store.Options{NoGC: true, Now: func() int64 { return time.Now().UnixNano() }, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	if err := s.Close(); err != nil {
		return err
	}
	return store.WithGate(c.dir, func() error {
		if writers, _, err := c.dir.Writers(); err != nil || writers > 0 {
			return err
		}
		future, err := c.findFuture()
		if err != nil {
			return nil //nolint:nilerr // the check of the folders reports what cannot be listed
		}
		for err == nil && len(future) > 0 {
			err = c.redateOldest(future)
		}
		if err == nil {
			c.findings = slices.DeleteFunc(c.findings, isFuture)
		}
		return err
	})
}

// futureKey is a key's versions from the future, oldest first, and the time for the first.
type futureKey struct {
	versions []disk.Version
	next     int64
}

func (c *checker) findFuture() (map[disk.Key]*futureKey, error) {
	now, future := time.Now().UnixNano(), map[disk.Key]*futureKey{}
	return future, c.dir.Walk(disk.Folder{}, func(f disk.Folder, entries []disk.Entry) error {
		entries = slices.DeleteFunc(entries, func(e disk.Entry) bool { return e.Role != disk.VersionFile })
		slices.SortFunc(entries, func(a, b disk.Entry) int {
			return cmp.Or(cmp.Compare(a.Segment, b.Segment), cmp.Compare(a.Time, b.Time), cmp.Compare(a.Ext, b.Ext))
		})
		for i, e := range entries {
			if e.Time <= futureAfter(now) {
				continue
			}
			v := e.Version(f)
			if future[v.Key] == nil {
				future[v.Key] = &futureKey{next: now}
				if i > 0 && entries[i-1].Segment == e.Segment {
					future[v.Key].next = max(now, entries[i-1].Time+1)
				}
			}
			future[v.Key].versions = append(future[v.Key].versions, v)
		}
		return nil
	})
}

// redateOldest renames one version of each key, and flushes. A power cut that kept a
// later rename and lost this one would let an old version win.
func (c *checker) redateOldest(future map[disk.Key]*futureKey) error {
	var renamed disk.FlushSet
	for _, k := range slices.Collect(maps.Keys(future)) {
		key := future[k]
		old, v := key.versions[0], key.versions[0]
		v.Time = key.next
		if err := c.dir.Redate(old, v); err != nil {
			return errors.Join(err, c.dir.Flush(&renamed))
		}
		c.findings = append(c.findings, Finding{Path: c.dir.Path(old), Problem: "it was dated in the future", MovedTo: c.dir.Path(v)})
		renamed.AddFile(v)
		key.versions, key.next = key.versions[1:], key.next+1
		if len(key.versions) == 0 {
			delete(future, k)
		}
	}
	return c.dir.Flush(&renamed)
}
