package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/bench/internal/kv"
	"github.com/fsjournal/fsjournal/bench/internal/ledger"
)

// command is the built program, beside whatever else a chore needs.
func command(beside *harness.Fixture) *harness.Fixture {
	return &harness.Fixture{Name: "command", From: beside, Perishable: true, Build: func(t *harness.Trial) error {
		_, source, _, _ := runtime.Caller(0)
		module := filepath.Dir(filepath.Dir(source))
		if out, err := exec.Command("go", "build", "-C", module, "-o", t.Dir, "./cmd/fsjournal").CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	}}
}

// byCommand marks a chore that calls [fsjournal].
func byCommand(c chore) chore {
	return chore{c.name, "the command: " + c.about, func(n int) harness.Contestant {
		contestant := c.at(n)
		contestant.Fixture = command(contestant.Fixture)
		return contestant
	}}
}

func commandOn(t *harness.Trial, store string, args ...string) *exec.Cmd {
	return exec.Command(filepath.Join(t.Path(command(nil)), "fsjournal"), append([]string{"--dir", store}, args...)...)
}

// fsjournal runs the command on a store, and returns its output.
func fsjournal(t *harness.Trial, store string, args ...string) ([]byte, error) {
	var out bytes.Buffer
	err := fsjournalTo(&out, t, store, args...)
	return out.Bytes(), err
}

func fsjournalTo(out io.Writer, t *harness.Trial, store string, args ...string) error {
	cmd := commandOn(t, store, args...)
	var complaint bytes.Buffer
	cmd.Stdout, cmd.Stderr = out, &complaint
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("fsjournal %s: %w: %s", strings.Join(args, " "), err, &complaint)
	}
	t.CountMemory(cmd.ProcessState)
	return nil
}

// printing times a command that is n operations' worth, and must print so many lines.
func printing(t *harness.Trial, n, lines int, store string, args ...string) error {
	return t.Time(t.Once(n, func() error {
		var printed lineCounter
		err := fsjournalTo(&printed, t, store, args...)
		return errors.Join(err, expect("lines", int(printed), lines))
	}))
}

func listing(fixture func(n int) *harness.Fixture, args ...string) func(int) harness.Contestant {
	return func(n int) harness.Contestant {
		return harness.Contestant{Fixture: fixture(n), Run: func(t *harness.Trial) error { return printing(t, n, n, t.Path(fixture(n)), args...) }}
	}
}

func (s scale) storeCommands() []chore {
	return []chore{
		byCommand(chore{"get", "one get among %s nested keys", s.startUp(func(t *harness.Trial, p kv.Pair) error {
			return verify(func(key string) ([]byte, error) { return fsjournal(t, t.Dir, "get", kv.Class, key) }, []kv.Pair{p})
		})}),
		byCommand(chore{"put", "one put among %s nested keys", s.startUp(func(t *harness.Trial, p kv.Pair) error {
			out, err := fsjournal(t, t.Dir, "put", kv.Class, p.Key, "new")
			return errors.Join(err, expect("key", string(out), p.Key+"\n"))
		})}),
		byCommand(chore{"history", "list %s versions of a key", listing(versions, "history", "--json", kv.Class, versionedKey)}),
		byCommand(chore{"watch", "watch %s keys being stored", unshared(watchByCommand)}),
	}
}

// startUp times single calls of the command on a store of the trial's own.
func (s scale) startUp(call func(*harness.Trial, kv.Pair) error) func(int) harness.Contestant {
	return unshared(func(t *harness.Trial, n int) error {
		k := nested(n, usualValue)
		if err := k.load(kv.FSJournal, t.Dir); err != nil {
			return err
		}
		pairs := k.sample(n)
		return t.Time(t.Sustain(s.span, 1, func(i int) error { return call(t, pairs[i%n]) }))
	})
}

func watchByCommand(t *harness.Trial, n int) error {
	pairs := flat(n, usualValue).pairs(0, n)
	return withStore(kv.FSJournal, t.Dir, kv.Options{}, func(store kv.Store) error {
		cmd := commandOn(t, t.Dir, "watch", kv.Class)
		out, err := cmd.StdoutPipe()
		if err != nil {
			return err
		}
		if err := cmd.Start(); err != nil {
			return err
		}
		stop := func() { _ = cmd.Process.Kill() } // it may have ended already
		defer time.AfterFunc(time.Minute, stop).Stop()
		defer func() {
			stop()
			_ = cmd.Wait() // being killed is how it ends
		}()
		lines := bufio.NewScanner(out)
		// The command does not say when it has begun, so write until it reports something.
		begun := make(chan bool, 1)
		go func() { begun <- lines.Scan() }()
		for ; len(begun) == 0; time.Sleep(5 * time.Millisecond) {
			if err := store.Put("ready", nil); err != nil {
				return err
			}
		}
		if !<-begun {
			return errors.New("the watch ended without reporting anything")
		}
		return t.Time(t.Repeat(n, 1, func(i int) error {
			if err := store.Put(pairs[i].Key, pairs[i].Value); err != nil {
				return err
			}
			for lines.Scan() {
				if strings.Contains(lines.Text(), pairs[i].Key) {
					return nil
				}
			}
			return fmt.Errorf("the watch ended without reporting %q", pairs[i].Key)
		}))
	})
}

var journalCommands = []chore{
	byCommand(chore{"journal-import", "import %s entries", func(n int) harness.Contestant {
		c := orders(n)
		return harness.Contestant{Fixture: c.file(), Run: func(t *harness.Trial) error {
			known, err := c.facts(t)
			return errors.Join(err, printing(t, n, 1, t.Dir, "journal", "import", "--json", c.path(t)), journalHolds(t.Dir, "", known.All))
		}}
	}}),
	byCommand(chore{"journal-export", "export %s entries", sharedJournal(func(t *harness.Trial, dir string, c corpus, _ facts) error {
		return printing(t, c.n, c.n, dir, "journal", "export")
	})}),
	byCommand(chore{"journal-totals", "totals by verb over %s entries", sharedJournal(func(t *harness.Trial, dir string, c corpus, known facts) error {
		return printing(t, c.n, len(known.Verbs), dir, "journal", "totals", "--by", "verb", "--json")
	})}),
	byCommand(chore{"journal-groups", "totals by member and day over %s entries, in a time zone", sharedJournal(func(t *harness.Trial, dir string, c corpus, _ facts) error {
		return printing(t, c.n, 1, dir, "journal", "totals", "--by", "member,day", "--tz", "Asia/Kolkata", "--limit", "1", "--json")
	})}),
	byCommand(chore{"trim", "trim half of %s entries, per entry", ownJournal(func(t *harness.Trial, dir string, c corpus, _ facts) error {
		return printing(t, c.n, 1, dir, "journal", "trim", "--yes", "--json", "--through", fmt.Sprint(c.n/2))
	})}),
	byCommand(chore{"erase", "erase a member from %s entries, per entry", ownJournal(func(t *harness.Trial, dir string, c corpus, _ facts) error {
		member := c.activity(0).Member
		return errors.Join(printing(t, c.n, 1, dir, "journal", "erase", "--yes", "--json", member), journalHolds(dir, member, ledger.Sum{}))
	})}),
}

func journalHolds(dir, member string, want ledger.Sum) error {
	return withLedger(ledger.FSJournal, dir, func(l ledger.Ledger) error { return replays(l, member, want) })
}
