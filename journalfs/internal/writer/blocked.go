package writer

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/persist"
)

func storeDir(k *segment.Keyspace) *disk.Dir {
	return disk.At(filepath.Dir(segment.ClassFolder(k.DB, k.Class)))
}

// pathDigest stands for a file of the store, whose path may name a member.
func pathDigest(dir *disk.Dir, path string) string {
	return fmt.Sprintf("%016x", xxhash.Sum64String(filepath.ToSlash(strings.TrimPrefix(path, dir.Root))))
}

// RememberCopies notes in the manifest the files that an error of [CheckForCopies] names. Once another journal's
// erasure has removed the entries, the member is unknown here, so the files could not be found again.
func (pk *Packer) RememberCopies(ctx context.Context, found error) error {
	copies, ok := errors.AsType[*copiesError](found)
	if !ok {
		return nil
	}
	dir := storeDir(pk.Keyspace)
	for {
		v, err := pk.Current(ctx)
		if err != nil {
			return err
		}
		m := v.Manifest
		m.Copies = slices.Clone(m.Copies)
		for _, path := range copies.paths {
			if digest := pathDigest(dir, path); !slices.Contains(m.Copies, digest) {
				m.Copies = append(m.Copies, digest)
			}
		}
		if len(m.Copies) == len(v.Copies) {
			return nil
		}
		var b persist.Batch
		if err := pk.storeManifest(&b, m, persist.IfVersion(v.ManifestFile.Version), persist.UseReserve()); err != nil {
			return err
		}
		if err := pk.ignoreLostRace(ctx, v, pk.Commit(ctx, nil, &b)); err != nil {
			return err
		}
	}
}

// CheckRememberedCopies returns [persist.ErrCopies] while any file exists that [Packer.RememberCopies] has noted.
func (pk *Packer) CheckRememberedCopies(ctx context.Context) error {
	v, err := pk.Current(ctx)
	if err != nil || len(v.Copies) == 0 {
		return err
	}
	dir := storeDir(pk.Keyspace)
	var paths []string
	err = dir.WalkFiles(dir.Root, func(path string, _ vfs.Info) error {
		if slices.Contains(v.Copies, pathDigest(dir, path)) {
			paths = append(paths, path)
		}
		return ctx.Err()
	})
	if err != nil || len(paths) == 0 {
		return err
	}
	slices.Sort(paths)
	return &copiesError{paths}
}
