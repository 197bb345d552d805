package check

import (
	"errors"
	"io/fs"

	"github.com/fsjournal/fsjournal/internal/backup"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/retention"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// Finding has the fields and meanings of persist.Finding.
type Finding struct {
	Path                              string
	Damage                            bool
	Problem, Advice, MovedTo, Outcome string
}

// Options has the fields and meanings of persist.CheckOptions.
type Options struct {
	Repair     bool
	From       string
	Unverified func(path string)
	Progress   func(done, total int64)
}

type checker struct {
	repair    bool
	opts      Options
	dir       *disk.Dir
	settings  *retention.Settings     // nil if they cannot be read
	unretired map[disk.Version]wal.Op // files that the next writer restores from the log
	read      int64
	findings  []Finding

	list       *backup.List // if dir is a backup, its files that have yet to be read
	source     *disk.Dir    // the backup that a repair takes files from, or nil
	sourceList *backup.List
}

func (c *checker) note(path, problem, advice string) {
	c.findings = append(c.findings, Finding{Path: path, Problem: problem, Advice: advice})
}

// damage records a finding, and has repair, which may be nil, correct it if asked to.
func (c *checker) damage(path, problem, advice string, repair func(path string) (string, error)) (err error) {
	finding := Finding{Path: path, Damage: true, Problem: problem, Advice: advice}
	if c.repair && repair != nil {
		finding.MovedTo, err = repair(path)
	}
	c.findings = append(c.findings, finding)
	return err
}

const adviceUnreachable = "a repair cannot help; the class works again once its disk is back"

const adviceUnreadable = "check its owner and mode, and the disk; or copy it from a backup"

// cause leaves out the path, which a finding has already.
func cause(err error) string {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return err.Error()
}
