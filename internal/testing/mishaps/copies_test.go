package mishaps

import (
	"errors"
	"fmt"
	"strings"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

// mergeBlockedErasure merges a peer's erasure while a person's file names the member. Whatever
// happens to the store, each merge must report that file until it has gone.
func (w *world) mergeBlockedErasure() {
	if len(w.rotten) > 0 {
		return // Damage could hide the outcome of a crash.
	}
	opts := &journalfs.Options{Class: fmt.Sprint("blocked", w.step), Clock: w.now}
	member := fmt.Sprint("user:blocked", w.step)
	record := func(j *journalfs.Journal) error {
		return errorOf(j.Record(w.ctx, journalfs.Activity{Key: "k", Member: member, Verb: "points.won", Quantity: 1}))
	}
	in := func(db *persist.DB, work func(*journalfs.Journal) error) error {
		j, err := journalfs.Open(db, opts)
		w.must(err)
		return errors.Join(work(j), j.Close())
	}
	var stream strings.Builder
	w.withPeer(func(peer *persist.DB, _ *simfs.Process) {
		w.must(in(peer, func(j *journalfs.Journal) error {
			return errors.Join(record(j), errorOf(j.Erase(w.ctx, member)), errorOf(j.Send(w.ctx, &stream, "")))
		}))
	})
	merge := func(p *process) error {
		w.logf("%v: Merge an erasure of %s", p, member)
		return in(p.DB, func(j *journalfs.Journal) error {
			return errorOf(j.Merge(w.ctx, "office", strings.NewReader(stream.String()), nil))
		})
	}
	w.freeDisk()
	w.endView() // An erasure would wait for it.
	w.must(in(w.writer().DB, record))
	notes := storeDir + "/" + opts.Class + "/notes"
	w.writeFile(notes, "call "+member, w.now())
	w.purges++

	p := w.writer()
	w.mayCrash(p, func() { _ = merge(p) }) // The next merge must say the same.
	pick(w, (*world).cutPower, (*world).restart, (*world).collect)(w)
	w.freeDisk()
	err := merge(w.writer())
	w.require(errors.Is(err, persist.ErrCopies), "the merge does not report the copy: %v", err)
	w.must(w.shell.Remove(w.shell.Path(notes)))
	w.syncFolders(notes)
	w.must(merge(w.writer()))
}
