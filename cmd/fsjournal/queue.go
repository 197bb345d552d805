package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

func init() { register(groupOperations, queueCommand) }

func queueCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "queue",
		Short:   "List, retry and discard jobs",
		Example: "  fsjournal queue list\n  fsjournal queue list mail --dead\n  fsjournal queue retry mail --dead",
	}
	cmd.AddCommand(a.queueListCommand(), a.queueRetryCommand(), a.queueDiscardCommand())
	for _, sub := range cmd.Commands() {
		sub.Args = takes
	}
	return withSubcommands(cmd)
}

// isQueue reads no file, so a queue whose marker is damaged is still one.
func isQueue(ctx context.Context, db *persist.DB, class string) (bool, error) {
	for v, err := range db.Search(ctx, persist.Query{Class: class, Prefix: queue.Marker, Limit: 1}) {
		return v.Key == queue.Marker && v.Class == class, err
	}
	return false, nil
}

// openQueue makes no queue.
func openQueue(ctx context.Context, db *persist.DB, class string) (*queue.Queue, error) {
	if ok, err := isQueue(ctx, db, class); err != nil {
		return nil, err
	} else if !ok {
		return nil, adviceError{fmt.Errorf("queue %q: %w", class, persist.ErrNotFound), "'fsjournal queue list' lists the queues"}
	}
	return queue.Open(ctx, db, class, nil)
}

const (
	jobReady   = "ready"
	jobWaiting = "waiting"
	jobTaken   = "taken"
	jobDead    = "dead"
)

type listedJob struct {
	queue.Info
	state string
}

// jobsOf yields the unfinished jobs, unless only the dead are wanted, and then the dead.
func jobsOf(ctx context.Context, db *persist.DB, q *queue.Queue, onlyDead bool) iter.Seq2[listedJob, error] {
	return func(yield func(listedJob, error) bool) {
		if !onlyDead {
			for info, err := range q.List(ctx) {
				state := jobReady
				if info.Taken {
					state = jobTaken
				} else if info.NotBefore.After(db.Now()) {
					state = jobWaiting
				}
				if !yield(listedJob{info, state}, err) {
					return
				}
			}
		}
		for info, err := range q.Dead(ctx) {
			if !yield(listedJob{info, jobDead}, err) {
				return
			}
		}
	}
}

func jobIDs(ctx context.Context, db *persist.DB, args []string, typed string) (ids []string) {
	q, err := openQueue(ctx, db, args[0])
	if err != nil {
		return nil
	}
	for job, err := range jobsOf(ctx, db, q, false) {
		if err != nil || len(ids) == maxCompletions {
			break
		}
		if strings.HasPrefix(job.ID, typed) {
			ids = append(ids, job.ID)
		}
	}
	return ids
}

func (a *app) queueListCommand() *cobra.Command {
	var dead bool
	cmd := &cobra.Command{
		Use:     "list [CLASS]",
		Aliases: []string{"ls"},
		Short:   "List a queue's jobs, or count those of every queue",
		Long: `List a queue's jobs, or count those of every queue.

A job is ready, waiting for its delay or backoff to end, taken by a consumer, or dead.
One whose consumer was killed counts as taken until another consumer takes it.`,
		Example:           "  fsjournal queue list\n  fsjournal queue list mail --dead --json",
		ValidArgsFunction: a.completeWith(classesWhere(isQueue)),
		RunE: a.withStore(reading, func(ctx context.Context, db *persist.DB, args []string) error {
			if len(args) == 0 && dead {
				return usagef("--dead needs a CLASS")
			} else if len(args) == 0 {
				return a.listQueues(ctx, db)
			}
			q, err := openQueue(ctx, db, args[0])
			if err != nil {
				return err
			}
			return a.listJobs(jobsOf(ctx, db, q, dead))
		}),
	}
	cmd.Flags().BoolVar(&dead, "dead", false, "only the jobs that were given up on")
	return cmd
}

func (a *app) listQueues(ctx context.Context, db *persist.DB) error {
	classes, err := db.Classes(ctx)
	if err != nil {
		return err
	}
	t := a.table("QUEUE", ">READY", ">WAITING", ">TAKEN", ">DEAD")
	defer t.flush()
	var failed failures
	for _, class := range classes {
		n, err := countJobs(ctx, db, class)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, persist.ErrNotFound):
		case err != nil:
			failed.add(a, err)
		case a.json:
			if err := a.printJSON(map[string]any{"class": class, jobReady: n[jobReady], jobWaiting: n[jobWaiting], jobTaken: n[jobTaken], jobDead: n[jobDead]}); err != nil {
				return err
			}
		default:
			t.row(class, decimal(n[jobReady]), decimal(n[jobWaiting]), decimal(n[jobTaken]), decimal(n[jobDead]))
		}
	}
	return failed.summary("folder", "could not be read")
}

func countJobs(ctx context.Context, db *persist.DB, class string) (map[string]int64, error) {
	q, err := openQueue(ctx, db, class)
	if err != nil {
		return nil, err
	}
	byState := map[string]int64{}
	for job, err := range jobsOf(ctx, db, q, false) {
		if err != nil {
			return nil, err
		}
		byState[job.state]++
	}
	return byState, nil
}

type jobJSON struct {
	ID         string    `json:"id"`
	State      string    `json:"state"`
	Attempts   int       `json:"attempts"`
	NotBefore  time.Time `json:"not_before,omitzero"`
	Error      string    `json:"error,omitzero"`
	Unique     string    `json:"unique,omitzero"`
	Key        string    `json:"key"`
	Unreadable bool      `json:"unreadable,omitzero"`
	valueJSON
}

func (a *app) listJobs(jobs iter.Seq2[listedJob, error]) error {
	t := a.table("ID", "STATE", ">ATTEMPTS", "DUE", "ERROR", "VALUE")
	defer t.flush()
	var failed failures
	for job, err := range jobs {
		if err != nil {
			return err
		}
		if err := a.printJob(t, job); err != nil {
			failed.add(a, err)
		}
	}
	return failed.summary("value", "could not be read")
}

// printJob also prints a job whose value cannot be read, so that it can be discarded, and then returns why.
func (a *app) printJob(t *table, job listedJob) error {
	if a.json {
		printed, err := jobJSON{ID: job.ID, State: job.state, Attempts: job.Attempts, NotBefore: job.NotBefore, Error: job.Error, Unique: job.Unique, Key: job.Key}, job.Unreadable
		if err == nil {
			printed.valueJSON, err = decoded(job.Object, false)
		}
		printed.Unreadable = err != nil
		return cmp.Or(a.printJSON(printed), err)
	}
	value, err := a.valueCell(job.Object)
	due := ""
	if job.state == jobWaiting {
		due = job.NotBefore.UTC().Format(time.RFC3339)
	}
	t.row(job.ID, job.state, strconv.Itoa(job.Attempts), due, a.textCell(job.Error), value)
	return cmp.Or(job.Unreadable, err)
}
