package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Runner runs rows in a directory, where it touches only what it made.
type Runner struct {
	Dir      string
	Args     []string // make a child process build the same rows
	Rounds   int
	Profile  string // a file for the subject's CPU profile, if any
	Keep     bool   // leave fixtures for the next run, and use those left
	Postpone bool   // remove nothing until the last row is done
	Progress io.Writer

	scratch, fixtures, profiles string
}

// Run calls done with each row's result. A row that fails does not stop the rest.
func (r *Runner) Run(ctx context.Context, rows []Row, done func(Result)) (err error) {
	if r.scratch, err = os.MkdirTemp(r.Dir, "fsjournal-bench-"); err != nil {
		return err
	}
	defer func() {
		r.say("cleaning up")
		err = errors.Join(err, removeTree(r.scratch))
	}()
	r.fixtures = filepath.Join(r.scratch, "fixtures")
	if r.Keep {
		r.fixtures = filepath.Join(r.Dir, "fsjournal-bench-fixtures")
	}
	if r.Profile != "" {
		if r.profiles, err = os.MkdirTemp(r.scratch, "profiles"); err != nil {
			return err
		}
	}
	for i, row := range rows {
		start := time.Now()
		result := Result{Row: row, Samples: map[string][]Sample{}}
		result.Err = r.runRow(ctx, &result)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if !r.Postpone {
			if err := removeTree(filepath.Join(r.scratch, row.Name)); err != nil {
				return err
			}
		}
		r.say("%d/%d %s took %.1f s", i+1, len(rows), row.Name, time.Since(start).Seconds())
		done(result)
	}
	if r.Profile != "" {
		return mergeProfiles(r.profiles, r.Profile)
	}
	return nil
}

func (r *Runner) runRow(ctx context.Context, result *Result) error {
	contestants := result.Contestants
	for _, c := range contestants {
		if err := r.build(ctx, Job{Row: result.Name, Contestant: c.Name}, c.Fixture); err != nil {
			return err
		}
	}
	for round := range r.Rounds {
		for turn := range contestants {
			c := contestants[(round+turn)%len(contestants)] // nobody always goes first
			job := Job{Row: result.Name, Contestant: c.Name, Dir: filepath.Join(r.scratch, result.Name, fmt.Sprint(round, "-", turn))}
			if c.Name == Subject {
				job.Profiles = r.profiles
			}
			s, err := r.do(ctx, job)
			if err != nil {
				return fmt.Errorf("%s: %w", c.Name, err)
			}
			result.Samples[c.Name] = append(result.Samples[c.Name], s)
		}
	}
	return nil
}

// build makes a fixture unless a marker says that it is whole.
func (r *Runner) build(ctx context.Context, job Job, f *Fixture) error {
	if f == nil {
		return nil
	}
	if err := r.build(ctx, job, f.From); err != nil {
		return err
	}
	job.Building, job.Dir = f.Name, filepath.Join(r.fixtures, f.Name)
	marker := job.Dir + ".built"
	if f.Perishable {
		marker = filepath.Join(r.scratch, f.Name+".built")
	}
	if _, err := os.Stat(marker); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	r.say("building %s", f.Name)
	if err := removeTree(job.Dir); err != nil {
		return err
	}
	if _, err := r.do(ctx, job); err != nil {
		return fmt.Errorf("build %s: %w", f.Name, err)
	}
	return os.WriteFile(marker, nil, 0o600)
}

func (r *Runner) do(ctx context.Context, job Job) (Sample, error) {
	job.Fixtures = r.fixtures
	if err := makeApart(job.Dir); err != nil {
		return Sample{}, err
	}
	// Or this trial's first flush would pay for what the last one left unwritten.
	if err := SyncFileSystem(job.Dir); err != nil {
		return Sample{}, err
	}
	c, err := startChild(ctx, r.Args, job)
	if err != nil {
		return Sample{}, err
	}
	return c.finish()
}

func (r *Runner) say(format string, args ...any) {
	_, _ = fmt.Fprintf(r.Progress, "# "+format+"\n", args...) // progress is not worth failing for
}
