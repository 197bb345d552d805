package mishaps

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/fsjournal/fsjournal/journalfs"
)

// entry is what the model keeps of a journal's entry. A cancellation has a negative delta.
type entry struct {
	key, member string
	delta       int64
	erased      bool // it keeps its position
}

var balances = journalfs.Projection{Name: "balances", Apply: func(ctx context.Context, s *journalfs.State, e journalfs.Entry) error {
	var balance int64
	if _, err := s.Get(ctx, e.Member, &balance); err != nil {
		return err
	}
	return s.Put(e.Member, balance+e.Delta())
}}

// journal returns nil if a mishap keeps the journal from opening.
func (w *world) journal(p *process) *journalfs.Journal {
	if p.journal == nil {
		j, err := journalfs.Open(p.DB, &journalfs.Options{Clock: w.now})
		if w.writeOK(err) {
			p.journal = j
		}
	}
	return p.journal
}

// record records a new activity, or retries or cancels an earlier one.
func (w *world) record() {
	p := w.writer()
	j := w.journal(p)
	if j == nil {
		return
	}
	e := entry{fmt.Sprint("key", w.step), "user:" + pick(w, userNames...), 1 + w.rng.Int64N(99), false}
	if len(w.entries) > 0 && w.oneIn(3) {
		e = pick(w, w.entries...)
		e.delta *= pick[int64](w, 1, -1)
	}
	if e.erased {
		return
	}
	isNew := !slices.Contains(w.entries, e)
	w.logf("%v: Record or Cancel %v", p, e)
	var got journalfs.Appended
	write := func() (err error) {
		if e.delta < 0 {
			got, err = j.Cancel(w.ctx, e.key)
		} else {
			got, err = j.Record(w.ctx, journalfs.Activity{Key: e.key, Member: e.member, Verb: "points.won", Quantity: e.delta})
		}
		if err == nil {
			w.equal("the entry is new", got.New, isNew)
		}
		return err
	}
	if len(w.rotten) > 0 { // Damage could hide the outcome of a crash.
		w.freeDisk()
		isNew = w.readOK(write()) && isNew
	} else {
		isNew = w.attempt(p, write, func(p *process) bool {
			status, err := w.journal(p).Status(w.ctx)
			w.must(err)
			return status.LastPosition > int64(len(w.entries))
		}) && isNew
	}
	if isNew {
		w.entries = append(w.entries, e)
	}
}

// erase must work on a full disk too.
func (w *world) erase() {
	w.endView() // An erasure would wait for it.
	if len(w.entries) == 0 || len(w.rotten) > 0 {
		return // A damaged file could end it half way.
	}
	p, member := w.writer(), pick(w, w.entries...).member
	j := w.journal(p)
	if j == nil {
		return
	}
	w.logf("%v: Erase %s", p, member)
	w.must(errorOf(j.Erase(w.ctx, member)))
	w.purges++
	for i, e := range w.entries {
		w.entries[i].erased = e.erased || e.member == member
	}
}

// readJournal compares the entries, their total and a projection of them.
func (w *world) readJournal() {
	p := w.anyProcess()
	j := w.journal(p)
	if j == nil {
		return
	}
	w.logf("%v: Read, Totals and CatchUp", p)
	kept := slices.DeleteFunc(slices.Clone(w.entries), func(e entry) bool { return e.erased })
	if entries, err := collect(j.Read(w.ctx, journalfs.Filter{})); w.readOK(err) {
		w.equal("number of entries", len(entries), len(kept))
		for i, e := range entries {
			w.equal("entry", entry{e.Key, e.Member, e.Delta(), false}, kept[i])
			w.equal("position", e.Position, int64(slices.Index(w.entries, kept[i])+1))
		}
	}
	sum, want := int64(0), map[string]int64{}
	for _, e := range kept {
		sum += e.delta
		want[e.member] += e.delta
	}
	if total, err := j.Totals(w.ctx, journalfs.Filter{}); w.readOK(err) {
		w.equal("total", total.Quantity, sum)
	}
	if p.ReadOnly() || !w.writeOK(j.CatchUp(w.ctx, balances)) {
		return
	}
	state, err := j.ListState(w.ctx, balances.Name, "")
	w.must(err)
	w.equal("number of balances", len(state), len(want))
	for member, balance := range want {
		w.equal("balance of "+member, string(state[member]), strconv.FormatInt(balance, 10))
	}
}
