package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// child is a running process that was given a job. It answers with a Sample;
// a worker sends an empty one first, to say that it is ready.
type child struct {
	cmd     *exec.Cmd
	input   io.WriteCloser
	answers *json.Decoder
	stderr  strings.Builder
}

func startChild(ctx context.Context, args []string, job Job) (*child, error) {
	text, err := json.Marshal(job)
	if err != nil {
		return nil, err
	}
	// Unlike the program's path, this survives a rebuild in the middle of a run.
	c := &child{cmd: exec.CommandContext(ctx, "/proc/self/exe", args...)}
	c.cmd.Env = append(os.Environ(), jobVariable+"="+string(text))
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	c.cmd.Stderr = &c.stderr
	if c.input, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	c.answers = json.NewDecoder(output)
	return c, c.cmd.Start()
}

// finish waits for the child's sample and its exit. Anything on its standard
// error, such as a failure in a store's background work, spoils the trial.
func (c *child) finish() (Sample, error) {
	var s Sample
	err := errors.Join(c.input.Close(), c.answers.Decode(&s))
	if exit := c.cmd.Wait(); exit != nil {
		err = exit
	}
	if c.stderr.Len() > 0 {
		err = errors.New(strings.TrimSpace(c.stderr.String()))
	}
	return s, err
}

// Crew is worker processes that run the same contestant as the trial that
// hired them, with [Job.Worker] set.
type Crew struct {
	trial   *Trial
	workers []*child
}

// Hire starts n workers, and returns when each has reached [Trial.Time].
func (t *Trial) Hire(n int) (*Crew, error) {
	crew := &Crew{trial: t}
	job := t.Job
	for job.Worker = 1; job.Worker <= n; job.Worker++ {
		w, err := startChild(t.Ctx, os.Args[1:], job)
		if err == nil {
			crew.workers = append(crew.workers, w)
			err = w.answers.Decode(new(Sample))
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("start worker %d: %w", job.Worker, err), crew.Dismiss())
		}
	}
	return crew, nil
}

// Start lets the workers begin.
func (c *Crew) Start() error {
	for _, w := range c.workers {
		if _, err := w.input.Write([]byte{1}); err != nil {
			return err
		}
	}
	return nil
}

// Collect waits for the workers, and counts their work as the trial's.
// Its latencies are those of the worst off.
func (c *Crew) Collect() error {
	total := &c.trial.Sample
	var errs []error
	for _, w := range c.workers {
		s, err := w.finish()
		errs = append(errs, err)
		total.Ops += s.Ops
		total.P99, total.Slowest = max(total.P99, s.P99), max(total.Slowest, s.Slowest)
		total.PeakMemory = max(total.PeakMemory, s.PeakMemory)
	}
	return errors.Join(errs...)
}

// Dismiss closes the workers' [Trial.Dismissed], and waits for them.
func (c *Crew) Dismiss() error {
	return (&Crew{trial: new(Trial), workers: c.workers}).Collect()
}

// Dismissed is closed when a worker in [Trial.Time] is no longer needed.
func (t *Trial) Dismissed() <-chan struct{} { return t.dismissed }

func (t *Trial) awaitStart() error {
	if err := json.NewEncoder(os.Stdout).Encode(Sample{}); err != nil {
		return err
	}
	if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
		return fmt.Errorf("wait for the start: %w", err)
	}
	t.dismissed = make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // however it ends, the parent is done
		close(t.dismissed)
	}()
	return nil
}
