package mishaps

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// world is one sequence under way: a machine, what its store must hold, and what the
// programs and the person who use it remember.
type world struct {
	machine
	model

	ctx   context.Context
	rng   *rand.Rand
	step  uint64
	trace []string

	values      int      // how many have been made
	reads       []read   // for conditional writes
	backups     []backup // oldest first
	snapshot    *model   // of a copy made by cp -a
	rotten      []string // the names of the files that have rotted
	archives    archives
	follower    follower
	peer        peerStore
	consumer    consumer
	view        *view        // nil unless one is open
	transaction *transaction // likewise
	// breaks counts the mishaps after which the store may not know every change.
	breaks int
	// expiryChanged means that a cursor may repeat keys.
	expiryChanged bool
	purges        int
	deferred      bool // some keys may lack their newest files
}

func (w *world) logf(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf("%3d %s  ", w.step, w.now().Format("2006 15:04:05.00"))+fmt.Sprintf(format, args...))
}

func (w *world) require(ok bool, format string, args ...any) {
	if !ok {
		panic(failure(fmt.Sprintf(format, args...)))
	}
}

func (w *world) equal(what string, got, want any) {
	w.require(reflect.DeepEqual(got, want), "%s: got %v, want %v", what, got, want)
}

// must is for calls that no mishap may fail.
func (w *world) must(err error) {
	w.require(err == nil, "no mishap explains the error: %v", err)
}

// readOK reports whether a read succeeded. It may fail only by naming a file that has rotted.
func (w *world) readOK(err error) bool {
	named := func(name string) bool { return strings.Contains(err.Error(), name) }
	if errors.Is(err, persist.ErrDamaged) && slices.ContainsFunc(w.rotten, named) {
		w.logf("  %v", err)
		return false
	}
	w.must(err)
	return true
}

// writeOK is readOK for a call that may also fail because the disk is full.
func (w *world) writeOK(err error) bool {
	if w.full && vfs.IsFull(err) {
		w.logf("  %v", err)
		return false
	}
	return w.readOK(err)
}

// sleep lets time pass, and returns when all background work is waiting.
func (w *world) sleep(d time.Duration) {
	w.age(w.now())
	time.Sleep(d)
	synctest.Wait()
	w.age(w.now())
}

func (w *world) oneIn(n int) bool { return w.rng.IntN(n) == 0 }

func pick[T any](w *world, choices ...T) T { return choices[w.rng.IntN(len(choices))] }

// collect reads an iterator up to its first error.
func collect[T any](seq func(func(T, error) bool)) (all []T, err error) {
	for item, err := range seq {
		if err != nil {
			return all, err
		}
		all = append(all, item)
	}
	return all, nil
}

// newValue returns text that no other value has. A few span blocks or stay out of the log.
func (w *world) newValue() string {
	w.values++
	line := fmt.Sprintf("value-%d.%d\n", w.step, w.values)
	switch w.rng.IntN(16) {
	case 0:
		return strings.Repeat(line, 130<<10/len(line))
	case 1:
		return strings.Repeat(line, 9000/len(line))
	}
	return line
}

// brief shows a value in the trace.
func brief(value string) string {
	return fmt.Sprintf("%.20q (%d bytes)", firstLine(value), len(value))
}
