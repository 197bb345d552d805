package journalfs

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/persist"
)

// Check is [persist.Check], followed by a check of every journal in the store.
// It reads each entry and checkpoint, and looks for signs that the newest entries
// are lost. A repair leaves a journal's files where they are.
func Check(ctx context.Context, dir string, opts *persist.CheckOptions) ([]persist.Finding, error) {
	findings, err := persist.Check(ctx, dir, opts)
	if err != nil {
		return findings, err
	}
	c := &checker{findings: findings}
	err = c.store(ctx, dir)
	slices.SortStableFunc(c.findings, func(a, b persist.Finding) int { return strings.Compare(a.Path, b.Path) })
	return c.findings, err
}

type checker struct{ findings []persist.Finding }

// namesDamageIn reports whether damage that remains has been found at or below a path.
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
		// A class that cannot be read has been named already.
		if err := c.class(ctx, db, class); err != nil && !c.namesDamageIn(classFolder(db, class)) {
			failures = append(failures, err)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return errors.Join(failures...)
}

func (c *checker) class(ctx context.Context, db *persist.DB, class string) (err error) {
	if found, err := holdsJournal(ctx, db, class); err != nil || !found {
		return err
	}
	j, err := Open(db, &Options{Class: class})
	if err != nil {
		return c.report(err)
	}
	defer func() { err = errors.Join(err, j.Close()) }()
	return c.report(j.damage(ctx)...)
}

// report adds the errors that are damage to the findings, and returns the rest.
func (c *checker) report(errs ...error) (rest error) {
	for _, err := range errs {
		damage, ok := errors.AsType[*DamageError](err)
		if !ok {
			rest = errors.Join(rest, err)
		} else if !c.namesDamageIn(damage.File) {
			c.findings = append(c.findings, persist.Finding{
				Path: damage.File, Damage: true, Problem: damage.Error(), Advice: "mend it by hand, or copy it from a backup",
			})
		}
	}
	return rest
}

// damage returns all that is wrong with the journal. Some of the errors may be nil.
func (j *Journal) damage(ctx context.Context) (errs []error) {
	names, err := j.projectionNames(ctx)
	errs = append(errs, err)
	var furthest checkpoint // read before the view, so that it is not ahead by being newer
	for _, name := range names {
		c, err := j.readCheckpoint(ctx, name)
		errs = append(errs, err)
		if err == nil && c.building().Position > furthest.building().Position {
			furthest = c
		}
	}
	var inFiles []error
	checked := map[packInfo]error{}
	err = j.withView(ctx, func(v *view) error {
		inFiles = nil
		for _, p := range v.packs {
			if err := ctx.Err(); err != nil {
				return err
			}
			if _, done := checked[p.packInfo]; !done {
				checked[p.packInfo] = p.each(func(*Entry) {})
			}
			inFiles = append(inFiles, checked[p.packInfo])
		}
		inFiles = append(inFiles, j.lostTail(ctx, v, &furthest))
		if errors.Join(inFiles...) == nil {
			return nil
		}
		// A file that packing has removed meanwhile is not lost.
		now, err := j.reload(ctx)
		if err == nil && !sameVersion(now.stored.Version, v.stored.Version) {
			return &staleError{cause: errors.Join(inFiles...)}
		}
		return err
	})
	return append(append(errs, err), inFiles...)
}

// lostTail returns damage if anything shows that there were entries after v's last.
func (j *Journal) lostTail(ctx context.Context, v *view, furthest *checkpoint) error {
	next := recentKey(v.last() + 1)
	deleted, err := isDeleted(ctx, j.db, j.class, next)
	if err == nil && !deleted && !v.stored.Exists() && v.last() == 0 {
		deleted, err = isDeleted(ctx, j.db, j.class, manifestKey)
	}
	var sign string
	switch {
	case err != nil:
		return err
	case deleted:
		sign = "their key was deleted"
	case v.stored.Exists() && v.last() == 0:
		sign = "a manifest is first written with an entry"
	case v.Reached > v.last():
		sign = fmt.Sprintf("the manifest has seen position %d", v.Reached)
	case furthest.building().Position > v.last():
		sign = fmt.Sprintf("projection %s has seen position %d", furthest.Name, furthest.building().Position)
	default:
		return nil
	}
	return damaged(j.class+"/"+next, "the entries from position %d are missing: %s", v.last()+1, sign)
}
