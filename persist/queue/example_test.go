package queue_test

import (
	"context"
	"fmt"
	"os"
	"time"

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

func ExampleQueue_Run() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	db, _ := persist.Open(dir, nil)
	defer db.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	mail, _ := queue.Open(ctx, db, "mail", nil)
	mail.Put(ctx, "remind member 44", queue.Delay(24*time.Hour))
	mail.Put(ctx, "welcome member 44", queue.Unique("welcome/44"))
	mail.Put(ctx, "welcome member 44", queue.Unique("welcome/44")) // adds nothing

	mail.Run(ctx, 4, func(_ context.Context, job *queue.Job) error {
		fmt.Println("sent:", job)
		stop()
		return nil // an error would have the job tried again
	})
	for job := range mail.List(context.Background()) {
		fmt.Println("waiting:", job)
	}
	// Output:
	// sent: welcome member 44
	// waiting: remind member 44
}

func ExampleQueue_In() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	db, _ := persist.Open(dir, nil)
	defer db.Close()
	ctx := context.Background()

	orders, _ := queue.Open(ctx, db, "orders", nil)
	mail, _ := queue.Open(ctx, db, "mail", nil)
	orders.Put(ctx, "A17")

	// However often the order is taken, it gives one receipt.
	order, _ := orders.Take(ctx)
	db.Transact(ctx, func(tx *persist.Tx) error {
		if _, err := mail.In(tx).Put(ctx, "receipt for "+order.String()); err != nil {
			return err
		}
		return orders.In(tx).Ack(ctx, order)
	})

	receipt, _ := mail.Take(ctx)
	fmt.Println(receipt)
	// Output: receipt for A17
}
