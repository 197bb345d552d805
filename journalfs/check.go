package journalfs

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/backup"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/persist"
)

// Check is [persist.Check], followed by a check of every journal in the store.
// It reads each entry and checkpoint, and looks for signs that the newest entries
// are lost. It lists each [Gap]. A repair leaves a journal's files where they are.
func Check(ctx context.Context, dir string, opts *persist.CheckOptions) ([]persist.Finding, error) {
	findings, err := persist.Check(ctx, dir, opts)
	if err != nil || backup.IsContinuous(dir) {
		return findings, err
	}
	c := &checker{findings: findings}
	err = c.store(ctx, dir)
	slices.SortStableFunc(c.findings, func(a, b persist.Finding) int { return strings.Compare(a.Path, b.Path) })
	return c.findings, err
}

type checker struct{ findings []persist.Finding }

// namesDamageIn reports whether unrepaired damage has been found at or below a path.
func (c *checker) namesDamageIn(path string) bool {
	return slices.ContainsFunc(c.findings, func(f persist.Finding) bool {
		return f.Damage && f.MovedTo == "" && (f.Path == path || strings.HasPrefix(f.Path, path+string(filepath.Separator)))
	})
}

func (c *checker) store(ctx context.Context, dir string) (err error) {
	root, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	db, err := persist.Open(dir, &persist.Options{ReadOnly: true})
	if err != nil {
		if errors.Is(err, persist.ErrDamaged) && c.namesDamageIn(root) {
			return nil
		}
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	classes, err := db.Classes(ctx)
	if err != nil {
		return err
	}
	var failures []error
	for _, class := range classes {
		// A class that cannot be read has been reported already.
		if err := c.class(ctx, db, class); err != nil && !c.namesDamageIn(segment.ClassFolder(db, class)) {
			failures = append(failures, err)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return errors.Join(failures...)
}

func (c *checker) class(ctx context.Context, db *persist.DB, class string) (err error) {
	if possible, err := mayHoldJournal(db, class); err != nil || !possible {
		return err
	}
	if found, err := Exists(ctx, db, class); err != nil || !found {
		return err
	}
	hasEntries, err := segment.HoldsJournal(ctx, db, class)
	if err != nil {
		return err
	}
	j, err := Open(db, &Options{Class: class})
	if err != nil {
		return c.report(err)
	}
	defer func() { err = errors.Join(err, j.Close()) }()
	err = c.gaps(ctx, j)
	if !hasEntries { // then only the names of its keys suggest a journal, which is too little to call them damaged
		return vfs.Ignore(err, persist.ErrDamaged)
	}
	if err == nil {
		_, err = j.peers.Readers(ctx)
	}
	errs := []error{err}
	var name string
	var furthest int64 // checkpoints are read before entries, so that none is ahead just by being newer
	for checkpoint, err := range j.projections.Checkpoints(ctx) {
		errs = append(errs, err)
		if at := checkpoint.Building(); err == nil && at.Position > furthest {
			name, furthest = checkpoint.Name, at.Position
		}
	}
	return c.report(append(errs, j.store.Check(ctx, name, furthest)...)...)
}

// mayHoldJournal rules out most classes without keeping their keys in memory, as a read of them would.
func mayHoldJournal(db *persist.DB, class string) (possible bool, err error) {
	retention, err := db.Retention(class)
	if err != nil || retention.Permanent {
		return true, err
	}
	err = disk.At(filepath.Dir(segment.ClassFolder(db, class))).List(disk.Folder{Class: class}, func(e disk.Entry) {
		possible = possible || e.Segment == segment.ManifestKey || e.Name+"/" == segment.PacksFolder || e.Name+"/" == segment.RecentFolder
	})
	return possible, err
}

// gaps lists the entries that a peer's trim has left missing. No file is damaged by that.
func (c *checker) gaps(ctx context.Context, j *Journal) error {
	gaps, err := j.Gaps(ctx)
	for _, gap := range gaps {
		c.findings = append(c.findings, persist.Finding{
			Path:    segment.ClassFolder(j.store.DB, j.store.Class),
			Problem: (&GapError{Gap: gap}).Error(),
			Advice:  "import the trim's archives and sync again, or do without them by 'fsjournal journal forget --gap " + gap.Peer + "'",
		})
	}
	return err
}

// report adds the errors that are damage to the findings, and returns the rest.
func (c *checker) report(errs ...error) (rest error) {
	for _, err := range errs {
		damage, ok := errors.AsType[*DamageError](err)
		if !ok {
			rest = errors.Join(rest, err)
		} else if !c.namesDamageIn(damage.File) {
			c.findings = append(c.findings, persist.Finding{
				Path: damage.File, Damage: true, Problem: damage.Error(), Advice: "fix it by hand, or copy it from a backup",
			})
		}
	}
	return rest
}

// Exists reports whether a class holds a journal, even an empty or damaged one.
// Unlike [Open], it does not make the class a journal's.
func Exists(ctx context.Context, db *persist.DB, class string) (bool, error) {
	if found, err := segment.HoldsJournal(ctx, db, class); err != nil || found {
		return found, err
	}
	// A journal without entries has only the retention that Open gave it, and perhaps checkpoints and peers.
	retention, err := db.Retention(class)
	if err != nil || !retention.Permanent {
		return false, err
	}
	for version, err := range db.Search(ctx, persist.Query{Class: class, Limit: 1}) {
		return err == nil && (strings.HasPrefix(version.Key, segment.CheckpointsFolder) || strings.HasPrefix(version.Key, segment.PeersFolder)), err
	}
	return !strings.HasSuffix(class, segment.StateSuffix), nil
}
