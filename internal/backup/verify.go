package backup

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// IsContinuous reports whether a path is the folder of a continuous backup. Whoever opens it as
// something else meets any error again.
func IsContinuous(path string) bool {
	folder, err := archiveFolderAt(path)
	if err != nil {
		return false
	}
	states, others, _ := folder.list()
	return isContinuous(states, others)
}

func isContinuous(states []state, others []string) bool {
	return len(states) > 0 && !slices.Contains(others, disk.MetaFolder)
}

// VerifyContinuous reads every archive of a continuous backup, and returns the damage that would keep
// any of its states from being restored. It passes over archives that are pruned meanwhile.
func VerifyContinuous(ctx context.Context, path string, progress func(done, total int64)) (found []*disk.DamageError, err error) {
	folder, err := archiveFolderAt(path)
	if err != nil {
		return nil, err
	}
	states, _, err := folder.list()
	if err != nil {
		return nil, err
	}
	meter, earlier := newMeter(progress, -1), map[string]bool{}
	for _, s := range states {
		for _, archive := range s.archives() {
			err := folder.verify(ctx, archive, meter, func(previous string) bool { return s.hasBase || earlier[previous] })
			if damage, ok := errors.AsType[*disk.DamageError](err); ok {
				found = append(found, damage)
			} else if err != nil {
				return found, err
			}
		}
		earlier[s.name] = true
	}
	return found, nil
}

func (f archiveFolder) verify(ctx context.Context, archive state, meter io.Writer, canFollow func(previous string) bool) error {
	if _, err := f.fs.Lstat(f.path(archive.file())); err != nil {
		return vfs.Ignore(err, fs.ErrNotExist)
	}
	return f.read(archive, meter, func(r *archiveReader) error {
		err := r.readEntries(ctx, nil, func(string) (bool, error) { return false, nil })
		if err == nil && !canFollow(r.header.Previous) {
			err = f.missingPrevious(archive, r.header)
		}
		return err
	})
}
