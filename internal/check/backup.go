package check

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/fsjournal/fsjournal/internal/backup"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

const adviceBackup = "use another backup; to restore this one as it is, first remove " + disk.MetaFolder + "/" + disk.BackupList + " from it"

// readList loads the list of files, if what is being checked is a backup.
func (c *checker) readList() (err error) {
	c.list, err = backup.ReadList(c.dir)
	if damage, ok := errors.AsType[*disk.DamageError](err); ok {
		return c.damage(damage.Path, damage.Err.Error(), adviceBackup, nil)
	}
	return err
}

// restOfList verifies the listed files that were not met as versions.
func (c *checker) restOfList(ctx context.Context) error {
	return c.list.Each(func(name string) error {
		err := c.list.Verify(ctx, c.dir, name)
		if damage, ok := errors.AsType[*disk.DamageError](err); ok {
			err = c.damage(damage.Path, damage.Err.Error(), adviceBackup, nil)
		} else if err != nil && ctx.Err() == nil {
			err = c.damage(vfs.Join(c.dir.Root, name), "it cannot be read: "+cause(err), adviceUnreadable, nil)
		}
		return err
	})
}

// continuous checks the archives of a continuous backup.
func continuous(ctx context.Context, folder string, opts Options) (findings []Finding, err error) {
	if opts.Repair {
		return nil, fmt.Errorf("%s is a continuous backup, whose archives cannot be repaired", folder)
	}
	found, err := backup.VerifyContinuous(ctx, folder, opts.Progress)
	for _, damage := range found {
		findings = append(findings, Finding{Path: damage.Path, Damage: true, Problem: damage.Err.Error(),
			Advice: "fetch the archive from another copy; or start 'fsjournal backup --follow' again, which writes a new base if it needs one"})
	}
	return findings, err
}

// openSource opens the backup that a repair takes files from.
func (c *checker) openSource(folder string) (err error) {
	if !c.repair {
		return errors.New("only a repair takes files from a backup")
	}
	if err := store.RequireStore(folder); err != nil {
		return err
	}
	if c.source, err = store.DirAt(folder); err != nil {
		return err
	}
	if _, err := store.IsFormatted(c.source); err != nil {
		return err
	}
	c.dir.NameWriter() // for its temporary files
	c.sourceList, err = backup.ReadList(c.source)
	return err
}

// restore reports a damaged version, and replaces it with the backup's copy. If that
// will not do, the file stays where it is, for a repair from another backup.
func (c *checker) restore(ctx context.Context, v disk.Version, problem string) error {
	finding := Finding{Path: c.dir.Path(v), Damage: true, Problem: problem}
	good, err := c.goodCopy(ctx, v)
	if err != nil {
		finding.Advice = fmt.Sprintf("the backup cannot help, as %v; try another", err)
		c.findings = append(c.findings, finding)
		return ctx.Err()
	}
	file, err := c.source.FS.Open(c.source.Path(v))
	if err == nil {
		finding.MovedTo, err = c.dir.Restore(ctx, v, io.NewSectionReader(file, 0, good.sum.Size), good.info.ModTime, good.sum)
		err = errors.Join(err, file.Close())
	}
	if finding.MovedTo != "" {
		finding.Outcome = "restored from " + c.source.Path(v)
	}
	c.findings = append(c.findings, finding)
	if err != nil {
		return fmt.Errorf("restore %s: %w", finding.Path, err)
	}
	return nil
}

// differsFromBackup reports whether the backup proves a file damaged that has no checksum of its own.
func (c *checker) differsFromBackup(ctx context.Context, v disk.Version, file content) bool {
	if c.source == nil || file.info.ModTime != v.Time {
		return false
	}
	good, err := c.goodCopy(ctx, v)
	return err == nil && good.verified && good.info.SameContent(file.info) && good.sum != file.sum
}

// goodCopy reads the backup's copy of v, and fails unless it is sound and is what
// the damaged file once held.
func (c *checker) goodCopy(ctx context.Context, v disk.Version) (content, error) {
	found, err := readContent(ctx, c.source, c.sourceList, v)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return found, errors.New("it does not have this version")
	case err != nil:
		return found, fmt.Errorf("its copy cannot be read: %s", cause(err))
	case found.fault != nil:
		return found, fmt.Errorf("its copy is damaged too: %w", found.fault)
	}
	want, known, err := c.list.Get(found.name)
	if !known && err == nil {
		want, known, err = c.dir.Recorded(v)
	}
	switch {
	case err != nil:
		return found, fmt.Errorf("the damaged file cannot be opened: %s", cause(err))
	case known && found.sum != want:
		return found, errors.New("its copy has other content")
	case !known && !v.Untouched(found.info):
		return found, errors.New("nothing shows that its copy is what the store wrote")
	}
	return found, nil
}
