package queue_test

import (
	"context"
	"fmt"
	"os"

	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

func Example() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	db, _ := persist.Open(dir, nil)
	defer db.Close()
	ctx := context.Background()

	mail, _ := queue.Open(ctx, db, "mail", nil)
	mail.Put(ctx, "welcome member 44")

	job, _ := mail.Take(ctx) // in any process
	fmt.Printf("%s, attempt %d\n", job.Data, job.Attempt)
	job.Ack(ctx) // or job.Fail(ctx, err), to have it tried again
	// Output: welcome member 44, attempt 1
}
