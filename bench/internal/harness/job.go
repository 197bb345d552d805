package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
)

const jobVariable = "FSJOURNAL_BENCH_JOB"

// Job tells a child process what to do.
type Job struct {
	Row, Contestant string
	Building        string // the name of a fixture to build instead of running
	Dir             string // empty, and the trial's own; workers share it
	Fixtures        string
	Profiles        string // where to put CPU profiles, if anywhere
	Worker          int    // from 1 in a process of a Crew, else 0
}

// OwnJob returns the job that this process was started for, or nil.
func OwnJob() (*Job, error) {
	text := os.Getenv(jobVariable)
	if text == "" {
		return nil, nil
	}
	var job Job
	return &job, json.Unmarshal([]byte(text), &job)
}

// Serve does a job and sends its sample to the parent process.
func Serve(job Job, rows []Row) error {
	run := job.find(rows)
	if run == nil {
		return fmt.Errorf("no contestant %q in row %q", job.Contestant, job.Row)
	}
	// A context that cannot end spares database/sql a goroutine for each query.
	t := &Trial{Job: job, Ctx: context.Background()}
	if err := run(t); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(t.Sample)
}

func (job Job) find(rows []Row) func(*Trial) error {
	for _, row := range rows {
		for _, c := range row.Contestants {
			if row.Name != job.Row || c.Name != job.Contestant {
				continue
			}
			for f := c.Fixture; f != nil; f = f.From {
				if f.Name == job.Building {
					return f.Build
				}
			}
			return c.Run
		}
	}
	return nil
}
