// Shop is a till with stock, customers, carts that expire, an outbox and daily takings.
// Any number of copies may run at once on the store in $FSJOURNAL_DIR, or else in ./data.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strconv"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

const usage = "usage: shop deliver PRODUCT COUNT CENTS | join NAME EMAIL | add EMAIL PRODUCT COUNT | checkout EMAIL | send | takings"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	db, err := persist.Open(cmp.Or(os.Getenv("FSJOURNAL_DIR"), "data"), &persist.Options{JSON: true})
	if err == nil {
		err = errors.Join(run(ctx, db, os.Stdout, os.Args[1:]...), db.Close())
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, db *persist.DB, out io.Writer, args ...string) (err error) {
	s, err := openShop(ctx, db)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.sales.Close()) }()
	is := func(command string, count int) bool { return len(args) == 1+count && args[0] == command }
	number := func(i int) int64 {
		if n, err := strconv.ParseInt(args[i], 10, 32); err == nil {
			return n
		}
		return 0
	}
	switch {
	case is("deliver", 3) && number(2) > 0 && number(3) > 0:
		return s.deliver(ctx, args[1], number(2), number(3))
	case is("join", 2):
		_, err := s.customers.Store(ctx, "", Customer{Name: args[1], Email: args[2]})
		return err
	case is("add", 3) && number(3) > 0:
		return s.add(ctx, args[1], args[2], number(3))
	case is("checkout", 1):
		total, err := s.checkout(ctx, args[1])
		if err == nil {
			_, err = fmt.Fprintln(out, total, "cents")
		}
		return err
	case is("send", 0): // a real shop would call its mail server
		return s.send(ctx, func(mail Mail) error {
			_, err := fmt.Fprintf(out, "To %q: %q\n", mail.To, mail.Text)
			return err
		})
	case is("takings", 0):
		days, err := s.sales.TotalsBy(ctx, journalfs.Filter{Verbs: []string{"sale"}}, journalfs.ByDay)
		for i := 0; i < len(days) && err == nil; i++ {
			_, err = fmt.Fprintln(out, days[i].Group, days[i].Count, "sales", days[i].Quantity, "cents")
		}
		return err
	}
	return errors.New(usage)
}
