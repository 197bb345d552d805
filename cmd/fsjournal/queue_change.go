package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

// jobChange is what retry or discard does to the jobs that are named, or to the dead ones.
type jobChange struct {
	done        string
	named, dead func(*queue.Queue, context.Context, string) error
	asks        bool // on a terminal, before it changes all dead jobs
	allDead     bool
}

func (a *app) queueRetryCommand() *cobra.Command {
	return a.changingJobs(&jobChange{done: "retried", named: (*queue.Queue).RunNow, dead: (*queue.Queue).Revive}, &cobra.Command{
		Use:     "retry CLASS [ID...]",
		Short:   "Make jobs due now",
		Long:    "Make jobs due now. A dead job gets all its attempts again, and one that waits keeps its count.",
		Example: "  fsjournal queue retry mail 20270102T143605_123456789Z-K4QZ7HM2XA\n  fsjournal queue retry mail --dead",
	})
}

func (a *app) queueDiscardCommand() *cobra.Command {
	var yes bool
	change := &jobChange{done: "discarded", named: (*queue.Queue).Remove, dead: (*queue.Queue).Discard}
	cmd := a.changingJobs(change, &cobra.Command{
		Use:     "discard CLASS [ID...]",
		Short:   "Delete jobs",
		Long:    "Delete jobs. A consumer that is running one is not interrupted.\nOn a terminal, it asks before it deletes all dead jobs.",
		Example: "  fsjournal queue discard mail 20270102T143605_123456789Z-K4QZ7HM2XA\n  fsjournal queue discard mail --dead",
		PreRun:  func(*cobra.Command, []string) { change.asks = !yes && canAsk() },
	})
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func (a *app) changingJobs(change *jobChange, cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&change.allDead, "dead", false, "all the jobs that were given up on")
	cmd.ValidArgsFunction = a.completeWith(classesWhere(isQueue), jobIDs)
	cmd.RunE = a.withStore(changing, func(ctx context.Context, db *persist.DB, args []string) error {
		ids, apply := args[1:], change.named
		if change.allDead == (len(ids) > 0) {
			return usagef("%s: give either the jobs' IDs or --dead", cmd.Name())
		}
		q, err := openQueue(ctx, db, args[0])
		if err == nil && change.allDead {
			apply = change.dead
			ids, err = deadIDs(ctx, q)
		}
		if err == nil && change.allDead && change.asks && len(ids) > 0 {
			err = a.confirm(escaped(fmt.Sprintf("%s %s of %s?", cmd.Name(), counted(len(ids), "dead job"), args[0])), "nothing was "+change.done)
		}
		if err != nil {
			return err
		}
		return a.changeJobs(ids, change.done, func(id string) error { return apply(q, ctx, id) })
	})
	return cmd
}

func deadIDs(ctx context.Context, q *queue.Queue) (ids []string, err error) {
	for job, err := range q.Dead(ctx) {
		if err != nil {
			return nil, err
		}
		ids = append(ids, job.ID)
	}
	return ids, nil
}

// changeJobs goes past an error that concerns only one job.
func (a *app) changeJobs(ids []string, done string, apply func(id string) error) error {
	var failed failures
	for _, id := range ids {
		err := apply(id)
		if errors.Is(err, persist.ErrNotFound) || errors.Is(err, persist.ErrConflict) || errors.Is(err, persist.ErrDamaged) || errors.Is(err, queue.ErrRunning) {
			failed.add(a, err)
		} else if err != nil {
			return err
		}
	}
	count := len(ids) - failed.count
	return errors.Join(a.printEither(map[string]int{done: count}, "%s %s", done, counted(count, "job")), failed.summary("job", "could not be "+done))
}
