package mishaps

import (
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

// mergeGap merges the rest of a peer's trimmed journal into one that nothing else writes. Whatever
// happens during that or later, a journal that has the rest must refuse to give a total.
func (w *world) mergeGap() {
	if len(w.rotten) > 0 {
		return // Damage could hide the outcome of a crash.
	}
	w.freeDisk()
	w.requireGapKnown()
	p, stream := w.writer(), w.trimmedStream()
	w.logf("%v: Merge a trimmed journal", p)
	j := w.gappedJournal(p)
	var err error
	w.mayCrash(p, func() {
		_, err = j.Merge(w.ctx, "till", strings.NewReader(stream), nil)
		err = errors.Join(err, j.Close())
	})
	w.must(err)
	w.requireGapKnown()
}

func (w *world) gappedJournal(p *process) *journalfs.Journal {
	j, err := journalfs.Open(p.DB, &journalfs.Options{Class: "gapped", Clock: w.now})
	w.must(err)
	return j
}

func (w *world) requireGapKnown() {
	j := w.gappedJournal(w.writer())
	total, err := j.Totals(w.ctx, journalfs.Filter{})
	if !errors.As(err, new(*journalfs.GapError)) {
		w.must(err)
		w.equal("activities in a journal without a gap", total.Count, int64(0))
	}
	w.must(j.Close())
}

// trimmedStream returns what a journal sends that has trimmed one of its two entries.
func (w *world) trimmedStream() string {
	process := simfs.New(simfs.Options{}).Start(nil)
	defer process.Exit()
	db, err := persist.Open(process.Path(storeDir), &persist.Options{NoGC: true, Logger: slog.New(slog.DiscardHandler)})
	w.must(err)
	j, err := journalfs.Open(db, nil)
	w.must(err)
	for _, key := range []string{"trimmed", "kept"} {
		w.must(errorOf(j.Record(w.ctx, journalfs.Activity{Key: key, Member: "user:till", Verb: "points.won", Quantity: 1})))
	}
	w.must(errorOf(j.Trim(w.ctx, journalfs.TrimOptions{Through: 1})))
	var stream strings.Builder
	w.must(errors.Join(errorOf(j.Send(w.ctx, &stream, "")), j.Close(), db.Close()))
	return stream.String()
}

// settleKeptState finishes an erasure that has kept the balances, because the journal is trimmed.
func (w *world) settleKeptState(j *journalfs.Journal, member string) {
	w.freeDisk()
	if w.oneIn(2) {
		w.logf("  ForgetProjection")
		w.must(j.ForgetProjection(w.ctx, balances.Name))
	} else {
		w.logf("  ReviseState")
		w.must(j.ReviseState(w.ctx, balances.Name, func(s *journalfs.State, _ func(string) time.Time) error { return s.Delete(member) }))
	}
	found, err := j.GetState(w.ctx, balances.Name, member, new(int64))
	w.must(err)
	w.require(!found, "the erased member has a balance")
	w.must(errorOf(j.Erase(w.ctx, member)))
}
