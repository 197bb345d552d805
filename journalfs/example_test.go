package journalfs_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// scratchJournal opens a journal that lasts as long as one example.
func scratchJournal() (db *persist.DB, j *journalfs.Journal, done func()) {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	db, err = persist.Open(dir, nil)
	check(err)
	j, err = journalfs.Open(db, nil)
	check(err)
	return db, j, func() { check(errors.Join(j.Close(), db.Close(), os.RemoveAll(dir))) }
}

func Example() {
	_, j, done := scratchJournal()
	defer done()
	ctx := context.Background()

	loan := journalfs.Activity{Key: "loan:81", Member: "reader:7", Verb: "book.borrowed", Object: "book:310", Quantity: 1}
	for range 2 { // the second is a retry
		appended, err := j.Record(ctx, loan)
		check(err)
		fmt.Println("position", appended.Position, "new", appended.New)
	}
	_, err := j.Cancel(ctx, "loan:81")
	check(err)

	for e, err := range j.Read(ctx, journalfs.Filter{Member: "reader:7"}) {
		check(err)
		fmt.Println(e.Position, e.Kind, e.Verb, e.Delta())
	}
	// Output:
	// position 1 new true
	// position 1 new false
	// 1 recorded book.borrowed 1
	// 2 cancelled book.borrowed -1
}

// A balance for each member, in which every entry counts exactly once.
func ExampleJournal_LiveProjections() {
	_, j, done := scratchJournal()
	defer done()
	ctx := context.Background()

	check(j.LiveProjections(ctx, journalfs.Projection{
		Name:   "balance",
		Filter: journalfs.Filter{Verbs: []string{"points.earned"}},
		Apply: func(ctx context.Context, s *journalfs.State, e journalfs.Entry) error {
			var points int64
			if _, err := s.Get(ctx, e.Member, &points); err != nil {
				return err
			}
			return s.Put(e.Member, points+e.Delta())
		},
	}))

	for _, key := range []string{"visit:1", "visit:2", "visit:2"} {
		_, err := j.Record(ctx, journalfs.Activity{Key: key, Member: "reader:7", Verb: "points.earned", Quantity: 10})
		check(err)
	}
	var points int64
	_, err := j.GetState(ctx, "balance", "reader:7", &points)
	check(err)
	fmt.Println(points)
	// Output: 20
}

// Spending points: the entry and the new balance are committed together, and
// only if nobody has changed the balance meanwhile.
func ExampleJournal_RecordWith() {
	db, j, done := scratchJournal()
	defer done()
	ctx := context.Background()
	seen, err := db.Store(ctx, "points", "reader:7", 100)
	check(err)

	for _, key := range []string{"reward:1", "reward:2"} {
		var b persist.Batch
		b.Store("points", "reader:7", 100-80, persist.IfVersion(seen))
		appended, err := j.RecordWith(ctx, journalfs.Activity{Key: key, Member: "reader:7", Verb: "points.spent", Quantity: 80}, &b)
		fmt.Println(key, "recorded:", appended.New, "conflict:", errors.Is(err, persist.ErrConflict))
	}
	// Output:
	// reward:1 recorded: true conflict: false
	// reward:2 recorded: false conflict: true
}

func ExampleJournal_Import() {
	_, j, done := scratchJournal()
	defer done()
	ctx := context.Background()

	const file = `key,member,verb,quantity,occurred_at
fine:1,reader:7,fine.paid,250,2025-03-01 09:30:00
fine:2,reader:9,fine.paid,,
fine:3,reader:9,fine.paid,400,2025-03-02
`
	report, err := j.Import(ctx, strings.NewReader(file), &journalfs.ImportOptions{
		OnRefused: func(row *journalfs.RowError) { fmt.Println(row) },
	})
	check(err)
	fmt.Println(report.New, "new,", report.Refused, "refused")

	totals, err := j.TotalsBy(ctx, journalfs.Filter{}, journalfs.ByMember)
	check(err)
	fmt.Println(totals)
	// Output:
	// line 3: invalid activity: occurred_at: missing
	// 2 new, 1 refused
	// [{reader:9 1 400} {reader:7 1 250}]
}

func ExampleJournal_Erase() {
	_, j, done := scratchJournal()
	defer done()
	ctx := context.Background()
	gift := journalfs.Activity{Key: "gift:1", Member: "reader:7", Verb: "gift.sent", Object: "reader:9", Quantity: 1}
	thanks := journalfs.Activity{Key: "thanks:1", Member: "reader:9", Verb: "thanks.sent", Object: "reader:7", Quantity: 1}
	_, err := j.RecordBatch(ctx, []journalfs.Activity{gift, thanks})
	check(err)

	erased, err := j.Erase(ctx, "reader:7")
	check(err)
	fmt.Printf("%+v\n", erased)
	_, err = j.Record(ctx, gift)
	fmt.Println(err)
	// Output:
	// {Removed:1 Cleared:1}
	// key "gift:1": its activity was erased
}
