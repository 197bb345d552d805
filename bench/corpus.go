package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/goccy/go-json"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/bench/internal/ledger"
	"github.com/fsjournal/fsjournal/journalfs"
)

const (
	perMember   = 30  // generated entries
	someMembers = 500 // whose entries are looked up
	linesFile   = "activities.jsonl"
	factsFile   = "facts.json"
)

// corpus is numbered activities, the same in every process.
type corpus struct {
	name     string
	n        int
	activity func(i int) journalfs.Activity
}

// facts are what any ledger that holds a corpus must answer.
type facts struct {
	All     ledger.Sum
	Verbs   map[string]ledger.Sum
	Members map[string]ledger.Sum // the first few
}

var verbs = []string{"order.placed", "order.paid", "order.shipped", "page.viewed", "page.edited", "comment.posted", "points.earned", "points.spent"}

// orders returns activities a second apart, with random keys, whose members'
// entries are spread over the whole journal. Numbers past n give new ones.
func orders(n int) corpus {
	start, members := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), max(1, n/perMember)
	return corpus{fmt.Sprint("orders-", n), n, func(i int) journalfs.Activity {
		random := scatter(i)
		return journalfs.Activity{
			Key: fmt.Sprintf("event:%08x", random), Member: fmt.Sprint("member:", scatter(i%members)),
			Verb: verbs[random%uint32(len(verbs))], Object: fmt.Sprint("order:", scatter(i/4)),
			Quantity: 1 + int64(random>>8%100), Context: journalfs.Context{"channel": "web"},
			OccurredAt: start.Add(time.Duration(i) * time.Second),
		}
	}}
}

// file is the corpus as JSON Lines, with its facts beside it.
func (c corpus) file() *harness.Fixture {
	return &harness.Fixture{Name: c.name, Build: func(t *harness.Trial) error {
		known := facts{Verbs: map[string]ledger.Sum{}, Members: map[string]ledger.Sum{}}
		if err := with(os.Create(filepath.Join(t.Dir, linesFile)))(func(f *os.File) error {
			buffer := bufio.NewWriterSize(f, 1<<20)
			lines := json.NewEncoder(buffer)
			for i := range c.n {
				a := c.activity(i)
				known.add(a)
				if err := lines.Encode(&a); err != nil {
					return err
				}
			}
			return buffer.Flush()
		}); err != nil {
			return err
		}
		text, err := json.Marshal(known)
		return errors.Join(err, os.WriteFile(filepath.Join(t.Dir, factsFile), text, 0o600))
	}}
}

func (f *facts) add(a journalfs.Activity) {
	f.All = f.All.Plus(a.Quantity)
	f.Verbs[a.Verb] = f.Verbs[a.Verb].Plus(a.Quantity)
	if sum, ok := f.Members[a.Member]; ok || len(f.Members) < someMembers {
		f.Members[a.Member] = sum.Plus(a.Quantity)
	}
}

func (c corpus) facts(t *harness.Trial) (known facts, err error) {
	err = withFile(filepath.Join(t.Path(c.file()), factsFile), func(r io.Reader) error { return json.NewDecoder(r).Decode(&known) })
	return known, err
}

func (c corpus) path(t *harness.Trial) string { return filepath.Join(t.Path(c.file()), linesFile) }

// load imports the corpus into a ledger in the trial's directory.
func (c corpus) load(t *harness.Trial, e ledger.Engine) error {
	return withLedger(e, t.Dir, func(l ledger.Ledger) error { return withFile(c.path(t), l.Import) })
}

func (c corpus) fixture(e ledger.Engine) *harness.Fixture {
	return &harness.Fixture{Name: e.Name + "-" + c.name, From: c.file(), Build: func(t *harness.Trial) error { return c.load(t, e) }}
}

const lateMember = "member:late"

// latecomer returns activities that no earlier trial has recorded in a fixture.
func (c corpus) latecomer() func(i int) journalfs.Activity {
	stamp := time.Now().UnixNano()
	return func(i int) journalfs.Activity {
		a := c.activity(c.n + i)
		a.Key, a.Member = fmt.Sprint(a.Key, ":", stamp), lateMember
		return a
	}
}

// forgetLatecomer checks that n such activities were recorded, and erases them
// so that the fixture's facts hold again.
func forgetLatecomer(t *harness.Trial, dir string, n int) error {
	return with(ledger.OpenJournal(dir))(func(j *ledger.Journal) error {
		erased, err := j.Erase(t.Ctx, lateMember)
		return errors.Join(err, expect("entries recorded", erased.Removed, int64(n)))
	})
}
