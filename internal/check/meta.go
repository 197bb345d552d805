package check

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/fsjournal/fsjournal/internal/backup"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/retention"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
)

func (c *checker) settingsAndLog() (err error) {
	formatted, err := store.IsFormatted(c.dir)
	if err != nil {
		return err
	}
	if c.settings, err = retention.Load(c.dir, func() int64 { return time.Now().UnixNano() }); err != nil {
		c.settings = nil
		err = c.metaDamage(err, "correct it by hand; a repair moves it aside", c.dir.MoveAside)
	}
	if err != nil {
		return err
	}
	log, err := wal.OpenReadOnly(disk.At(c.dir.Root), formatted)
	if err != nil {
		return c.metaDamage(err, "a repair starts a new log; writes of the last seconds before a crash may then be missing or partial", c.replaceLog)
	}
	c.unretired = log.Unretired()
	if err := log.Close(); err != nil || len(c.unretired) == 0 {
		return err
	}
	if obstacle := c.obstacleToRecovery(); obstacle != nil && errors.Is(obstacle, disk.ErrUnreachable) {
		return c.damage(obstacle.Path, "no write is possible until this committed file can be made: "+cause(obstacle.Err), adviceUnreachable, nil)
	} else if obstacle != nil {
		return c.damage(obstacle.Path, "a committed write's file cannot be made: "+cause(obstacle.Err),
			"remove the cause; a repair restores the other writes, and moves the log aside with this one in it", c.replaceLog)
	}
	if len(c.unretired) > 0 {
		c.note(c.dir.MetaPath(), fmt.Sprintf("the store was not closed, and %d writes are safe only in its log", len(c.unretired)),
			"open it for writing, say with 'fsjournal gc', before copying its class folders")
	}
	return nil
}

// obstacleToRecovery returns a file that the next writer could not make, or nil.
// Without a repair it may change nothing, and so finds only what a look at the path shows.
func (c *checker) obstacleToRecovery() *wal.ApplyError {
	if c.repair {
		log, err := store.OpenLog(disk.At(c.dir.Root), slog.New(slog.DiscardHandler), time.Now().UnixNano())
		if err == nil {
			c.unretired = nil
			err = log.Close() // which makes the deferred files; the check of them all follows
		}
		obstacle, _ := errors.AsType[*wal.ApplyError](err)
		return obstacle
	}
	for v := range c.unretired {
		if _, err := c.dir.FS.Lstat(c.dir.Path(v)); vfs.Ignore(err, fs.ErrNotExist) != nil {
			return &wal.ApplyError{Path: c.dir.Path(v), Err: err}
		}
	}
	return nil
}

// aside lists the files that were moved aside before this check.
func (c *checker) aside() error {
	folder := c.dir.Meta(disk.AsideFolder)
	err := c.dir.WalkFiles(folder, func(path string, _ vfs.Info) error {
		c.note(path, "it was moved aside by GC, a recovery or a repair, and may hold an edit by hand",
			"to make it a key's value, use 'fsjournal put --file'; then remove it")
		return nil
	})
	if err != nil {
		return c.damage(folder, "it cannot be listed: "+err.Error(), adviceUnreadable, nil)
	}
	return nil
}

func (c *checker) metaDamage(err error, advice string, repair func(string) (string, error)) error {
	if damage, ok := errors.AsType[*disk.DamageError](err); ok {
		return c.damage(damage.Path, damage.Err.Error(), advice, repair)
	}
	return err
}

func (c *checker) replaceLog(string) (movedTo string, err error) {
	err = store.WithGate(c.dir, func() error {
		if writers, _, err := c.dir.Writers(); err != nil || writers > 0 {
			return cmp.Or(err, errors.New("stop the programs that have the store open, then repair it"))
		}
		if err := backup.KeepID(c.dir); err != nil {
			return err
		}
		return wal.Replace(c.dir, time.Now().UnixNano())
	})
	if err != nil {
		return "", err
	}
	return c.dir.Meta(disk.AsideFolder), nil
}

func (c *checker) classSettings(class string) error {
	if c.settings == nil {
		return nil
	}
	_, err := c.settings.Read(class)
	if _, damaged := errors.AsType[*disk.DamageError](err); err != nil && !damaged {
		return c.damage(c.dir.In(disk.Folder{Class: class}, disk.SettingsName), "it cannot be read: "+cause(err), adviceUnreadable, nil)
	}
	return c.metaDamage(err, "correct it by hand; a repair moves it aside", c.dir.MoveAside)
}
