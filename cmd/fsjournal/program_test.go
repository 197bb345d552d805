package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

// program is "program WHAT ARGS...": it does what only an application can, and keeps the store open to the script's end.
func program(ts *testscript.TestScript, _ bool, args []string) {
	ctx := context.Background()
	db, err := persist.Open(ts.Getenv("FSJOURNAL_DIR"), &persist.Options{NoGC: true})
	ts.Check(err)
	ts.Defer(func() { ts.Check(db.Close()) })
	switch args[0] {
	case "locks":
		_, err = db.Lock(ctx, args[1], args[2])
	case "defers":
		_, err = db.Store(ctx, args[1], args[2], args[3], persist.Deferred())
	case "dies":
		copyBeforeFile(ctx, ts, db, ts.MkAbs(args[1]))
	case "queues":
		queueJobs(ctx, ts, db)
	case "counts":
		err = countVerbs(ctx, db, args[1])
	default:
		ts.Fatalf("a program cannot do %q", args[0])
	}
	ts.Check(err)
}

// copyBeforeFile makes dir a store like that of a killed program, in which the key carts/ann has no file yet.
func copyBeforeFile(ctx context.Context, ts *testscript.TestScript, db *persist.DB, dir string) {
	for range 100 {
		v, err := db.Store(ctx, "carts", "ann", "tea", persist.Deferred())
		ts.Check(err)
		ts.Check(os.RemoveAll(dir))
		err = os.CopyFS(dir, os.DirFS(ts.Getenv("FSJOURNAL_DIR")))
		if _, missing := os.Lstat(filepath.Join(dir, "carts", filepath.Base(db.Path(v)))); err == nil && missing != nil {
			return
		}
	}
	ts.Fatalf("the file was always made before the copy ended")
}

// queueJobs leaves jobs in every state in the queue "mail", and sets a variable to each one's ID.
func queueJobs(ctx context.Context, ts *testscript.TestScript, db *persist.DB) {
	q, err := queue.Open(ctx, db, "mail", &queue.Options{Attempts: 1})
	ts.Check(err)
	for _, name := range []string{"DEAD1", "DEAD2", "DEAD3", "TAKEN", "READY"} {
		id, err := q.Put(ctx, map[string]string{"to": name})
		ts.Check(err)
		ts.Setenv(name, id)
	}
	for i := range 4 {
		job, err := q.TryTake(ctx)
		ts.Check(err)
		if i < 3 {
			ts.Check(job.Fail(ctx, errors.New("no route\nto host")))
		}
	}
	id, err := q.Put(ctx, "later", queue.Delay(time.Hour), queue.Unique("reminder"))
	ts.Check(err)
	ts.Setenv("WAITING", id)
}

// countVerbs catches up the projection "verbs", which counts each entry under the verb and a suffix.
func countVerbs(ctx context.Context, db *persist.DB, suffix string) error {
	j, err := journalfs.Open(db, nil)
	if err != nil {
		return err
	}
	return errors.Join(j.CatchUp(ctx, journalfs.Projection{Name: "verbs", Apply: func(ctx context.Context, s *journalfs.State, e journalfs.Entry) error {
		var n int
		_, err := s.Get(ctx, e.Verb+suffix, &n)
		return errors.Join(err, s.Put(e.Verb+suffix, n+1))
	}}), j.Close())
}
