package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// The reserve is blocks and inodes that are given up, a file at a time, when a
// full disk would otherwise stop a write that frees space or is already committed.
// Its files are numbered, and the first few are small.
const (
	reserveFolder = "reserve"
	reservePrefix = "space."
	smallReserves = 8
	smallReserve  = 32 << 10
	largeReserve  = 1 << 20

	// spaceDelay is how long XFS and btrfs may need to free a removed file's blocks.
	spaceDelay = 20 * time.Millisecond
)

func (d *Dir) reservePath(i int) string {
	return vfs.Join(d.Meta(reserveFolder), reservePrefix+strconv.Itoa(i))
}

// GrowReserve makes the reserve hold at least size bytes beyond its small files,
// as far as there is room, now and at each later [Dir.FillReserve].
func (d *Dir) GrowReserve(size int64) error {
	large := int((size + largeReserve - 1) / largeReserve)
	d.reserve.mu.Lock()
	grows := large > d.reserve.large
	d.reserve.large = max(d.reserve.large, large)
	d.reserve.mu.Unlock()
	if !grows {
		return nil
	}
	return d.FillReserve()
}

// FillReserve makes what the reserve lacks, as far as there is room.
func (d *Dir) FillReserve() (err error) {
	d.reserve.mu.Lock()
	defer d.reserve.mu.Unlock()
	for i := 0; i < smallReserves+d.reserve.large && err == nil; i++ {
		size := int64(largeReserve)
		if i < smallReserves {
			size = smallReserve
		}
		err = d.allocate(d.reservePath(i), size)
	}
	if vfs.IsFull(err) {
		return nil
	}
	return err
}

// allocate makes one file of the reserve, unless it has its space. In a copy of
// a store the file is there and the space is not.
func (d *Dir) allocate(path string, size int64) error {
	info, err := d.FS.Lstat(path)
	switch {
	case err == nil && max(info.Size, info.Allocated) >= size:
		return nil
	case err == nil:
		err = vfs.Ignore(d.FS.Remove(path), fs.ErrNotExist)
	case errors.Is(err, fs.ErrNotExist):
		err = vfs.Ignore(d.FS.Mkdir(d.Meta(reserveFolder), d.Perm), fs.ErrExist)
	}
	if err != nil {
		return err
	}
	f, err := d.FS.Create(path, d.Perm)
	if err != nil {
		return vfs.Ignore(err, fs.ErrExist) // another process is filling it too
	}
	if err := errors.Join(f.Allocate(size), f.Close()); err != nil {
		return errors.Join(err, vfs.Ignore(d.FS.Remove(path), fs.ErrNotExist))
	}
	return nil
}

// ReserveIsLow reports whether half of the reserve's small files have been spent.
func (d *Dir) ReserveIsLow() bool {
	_, err := d.FS.Lstat(d.reservePath(smallReserves/2 - 1))
	return err != nil
}

// SpendReserve frees the smallest part of the reserve, and reports whether any was left.
// Unless all of it may go, two small files stay for deletes and committed writes.
func (d *Dir) SpendReserve(all bool) bool {
	var paths []string
	// Whatever the listing gives is worth a try, even if it then fails.
	_ = d.FS.List(d.Meta(reserveFolder), func(name string, _ vfs.Kind) {
		path := vfs.Join(d.Meta(reserveFolder), name)
		if all || path != d.reservePath(smallReserves-1) && path != d.reservePath(smallReserves-2) {
			paths = append(paths, path)
		}
	})
	slices.SortFunc(paths, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	return slices.ContainsFunc(paths, func(path string) bool { return d.FS.Remove(path) == nil })
}

// WithReserve calls try again for as long as it finds the disk full and some
// reserve is left.
func (d *Dir) WithReserve(try func() error) error {
	for {
		if err := try(); err == nil || !vfs.IsFull(err) || !d.SpendReserve(true) {
			return err
		}
	}
}

// ReserveShare is how many of the reserve's small files some work may spend.
type ReserveShare int

// The shares of files that can wait in the log.
const (
	RecoveredShare ReserveShare = smallReserves - 2   // leaves room for deletes
	DeferredShare  ReserveShare = smallReserves/2 - 1 // also leaves room for locks, and for the states of jobs
)

// withShare is [Dir.WithReserve] for a share of the reserve.
func (d *Dir) withShare(share ReserveShare, try func() error) error {
	err := try()
	for i := 0; i < int(share) && vfs.IsFull(err); i++ {
		if d.FS.Remove(d.reservePath(i)) == nil {
			err = try()
		}
	}
	return err
}

// KeepReserve makes the small files beyond a share, if they have been spent. While that finds the disk
// full, files that can wait must not take what room is left. It reports no other failure.
func (d *Dir) KeepReserve(share ReserveShare) error {
	d.reserve.mu.Lock()
	defer d.reserve.mu.Unlock()
	for i := smallReserves - 1; i >= int(share); i-- {
		if err := d.withShare(share, func() error { return d.allocate(d.reservePath(i), smallReserve) }); vfs.IsFull(err) {
			return err
		}
	}
	return nil
}
