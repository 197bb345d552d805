package reliability

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/persist"
)

// roles are what child processes do.
var roles = map[string]crashtest.Role{
	"writer":    actor{goroutines: 2, act: (*acting).anything}.play,
	"reader":    actor{goroutines: 1, act: (*acting).read, opts: persist.Options{ReadOnly: true}}.play,
	"collector": actor{goroutines: 1, act: (*acting).collect}.play,

	"transactor":     actor{goroutines: 2, act: (*acting).transact}.play,
	"viewer":         actor{goroutines: 1, act: (*acting).view, opts: persist.Options{ReadOnly: true}}.play,
	"busy collector": actor{goroutines: 1, act: (*acting).onlyCollect}.play,
}

// contested are the keys that the processes fight over. Only the last two are
// renamed to, so a value never returns to the others.
var contested = []id{"a/k0", "a/k1", "a/d/k2", "a/e/f/k3"}

// request is a write, a transaction, or else a read of all keys.
type request struct {
	Write   write    `json:",omitempty"`
	Program *program `json:",omitempty"`
}

type response struct {
	Result   result    `json:",omitempty"`
	Read     state     `json:",omitempty"`
	Attempts []answers `json:",omitempty"`
}

type recording = crashtest.History[request, response]

// actor is a role that takes a store, a history and the child's number.
type actor struct {
	opts       persist.Options
	goroutines int
	act        func(*acting) error
}

func (a actor) play(ctx context.Context, args []string) error {
	number, err := strconv.Atoi(args[2])
	if err != nil {
		return err
	}
	history, err := crashtest.OpenHistory[request, response](args[1], number)
	if err != nil {
		return err
	}
	defer history.Close() //nolint:errcheck // each write was checked
	a.opts.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	db, err := persist.Open(args[0], &a.opts)
	if err != nil {
		return err
	}
	crashtest.Ready()
	results := make(chan error)
	for range a.goroutines {
		go func() {
			var err error
			one := &acting{db: db, history: history}
			for ; ctx.Err() == nil && err == nil; time.Sleep(rand.N(2 * time.Millisecond)) {
				err = a.act(one)
			}
			if err != nil {
				fmt.Fprintln(os.Stderr, err) // now, as a kill may come first
			}
			results <- err
		}()
	}
	for range a.goroutines {
		err = errors.Join(err, <-results)
	}
	return errors.Join(err, db.Close())
}

// acting is one goroutine of an actor. Its choices need no seed, since the
// order in which the processes run is not repeatable anyway.
type acting struct {
	db      *persist.DB
	history *recording
	seen    []persist.Object
}

func (a *acting) read() error {
	return a.history.Do(request{}, func() (r response, err error) {
		names := make([]string, len(contested))
		for i, k := range contested {
			_, names[i] = k.split()
		}
		switch rand.IntN(8) {
		case 0:
			r.Read, err = readState(a.db, "a")
			return r, err
		case 1:
			a.seen, err = a.db.FetchLatest(background, "a", names...)
		default:
			a.seen, err = a.db.Fetch(background, "a", names...)
		}
		r.Read = stateOf(a.seen)
		return r, err
	})
}

func (a *acting) collect() error {
	_, err := a.db.GC(background)
	return errors.Join(err, a.read())
}

func (a *acting) anything() error {
	var w write
	switch dice := rand.IntN(10); {
	case dice < 3 || a.seen == nil:
		return a.read()
	case dice < 5:
		w = write{a.change(), a.change(), a.change()}
	case dice < 6:
		w = write{a.change()}
		w[0] = change{Verb: update, ID: w[0].ID, Value: fresh()}
	default:
		w = write{a.change()}
	}
	for i := range w {
		w[i].Deferred = rand.IntN(3) == 0
	}
	return a.write(w)
}

func (a *acting) write(w write) error {
	return a.history.Do(request{Write: w}, func() (r response, err error) {
		r.Result, err = resultOf(w.perform(background, a.db))
		return r, err
	})
}

func (a *acting) change() change {
	c := change{Verb: store, ID: contested[rand.IntN(len(contested))], Value: fresh()}
	switch rand.IntN(7) {
	case 0:
		return del(c.ID)
	case 1:
		return move(c.ID, contested[2+rand.IntN(2)])
	case 2:
		c.Verb = create
	case 3:
		old := a.seen[rand.IntN(2)]
		c.Verb, c.ID, c.Old, c.version = swap, idOf(old.Version), labelIn(old), old.Version
	}
	return c
}

func fresh() label {
	size := small
	switch rand.IntN(20) {
	case 0:
		size = large
	case 1, 2:
		size = medium
	}
	return sized(strconv.FormatUint(rand.Uint64(), 36), size)
}
