package mishaps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

// entry is what the model keeps of a journal's entry. A cancellation has a negative delta.
type entry struct {
	key, member string
	delta       int64
	erased      bool // it keeps its position
	trimmed     bool // so does this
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
	e := entry{fmt.Sprint("key", w.step), "user:" + pick(w, userNames...), 1 + w.rng.Int64N(99), false, false}
	if len(w.entries) > 0 && w.oneIn(3) {
		e = pick(w, w.entries...)
		e.delta *= pick[int64](w, 1, -1)
	}
	isNew := !slices.ContainsFunc(w.entries, func(known entry) bool { return known.key == e.key && known.delta == e.delta })
	if slices.ContainsFunc(w.entries, func(known entry) bool { return known.key == e.key && (known.erased || known.trimmed && isNew) }) {
		return
	}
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
		isNew = w.attempt(p, write, w.journalGrew) && isNew
	}
	if isNew {
		w.entries = append(w.entries, e)
	}
}

func (w *world) journalGrew(p *process) bool {
	status, err := w.journal(p).Status(w.ctx)
	w.must(err)
	return status.LastPosition > int64(len(w.entries))
}

// recordInTransaction records some activities and cancels the first, all or none.
func (w *world) recordInTransaction() {
	if len(w.rotten) > 0 {
		return // Damage could hide the outcome of a crash.
	}
	p := w.writer()
	j := w.journal(p)
	if j == nil {
		return
	}
	var added []entry
	for i := range pick(w, 1, 2, 30) {
		added = append(added, entry{key: fmt.Sprint("key", w.step, "-", i), member: "user:" + pick(w, userNames...), delta: 1 + w.rng.Int64N(99)})
	}
	w.logf("%v: Transact, record %d activities and cancel %v", p, len(added), added[0])
	write := func() error {
		return p.Transact(w.ctx, func(tx *persist.Tx) error {
			for _, e := range added {
				if _, err := j.In(tx).Record(w.ctx, journalfs.Activity{Key: e.key, Member: e.member, Verb: "points.won", Quantity: e.delta}); err != nil {
					return err
				}
			}
			return errorOf(j.In(tx).Cancel(w.ctx, added[0].key))
		})
	}
	if w.attempt(p, write, w.journalGrew) {
		w.entries = append(append(w.entries, added...), entry{key: added[0].key, member: added[0].member, delta: -added[0].delta})
	}
}

// trimJournal must work on a full disk too. After a crash, the journal is trimmed through some position on the way.
func (w *world) trimJournal() {
	w.endView() // A trim would wait for it.
	w.requireReserve()
	if len(w.entries) == 0 || len(w.rotten) > 0 {
		return
	}
	p, through := w.writer(), 1+w.rng.IntN(len(w.entries))
	j := w.journal(p)
	if j == nil || w.entries[through-1].erased {
		return
	}
	before := w.trimmedThrough()
	w.logf("%v: Trim through %d", p, through)
	var err error
	if w.mayCrash(p, func() { _, err = j.Trim(w.ctx, journalfs.TrimOptions{Through: int64(through), Force: true}) }) {
		w.freeDisk()
		reached, err := w.journal(w.writer()).TrimmedThrough(w.ctx)
		w.must(err)
		w.require(before <= int(reached) && int(reached) <= max(before, through), "it is trimmed through %d", reached)
		through = int(reached)
	} else {
		w.must(err)
	}
	w.purges++
	for i := range through {
		w.entries[i].trimmed = true
	}
}

func (w *world) trimmedThrough() (n int) {
	for n < len(w.entries) && w.entries[n].trimmed {
		n++
	}
	return n
}

// erase must work on a full disk too.
func (w *world) erase() {
	w.endView() // An erasure would wait for it.
	w.requireReserve()
	if len(w.entries) == 0 || len(w.rotten) > 0 {
		return // A damaged file could end it half way.
	}
	p, member := w.writer(), pick(w, w.entries...).member
	j := w.journal(p)
	if j == nil {
		return
	}
	w.logf("%v: Erase %s", p, member)
	if _, err := j.Erase(w.ctx, member); errors.Is(err, journalfs.ErrStateKept) && w.trimmedThrough() > 0 {
		w.settleKeptState(j, member)
	} else {
		w.must(err)
	}
	w.purges++
	for i, e := range w.entries {
		w.entries[i].erased = e.erased || e.member == member && !e.trimmed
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
	kept := slices.DeleteFunc(slices.Clone(w.entries), func(e entry) bool { return e.erased || e.trimmed })
	if entries, err := collect(j.Read(w.ctx, journalfs.Filter{})); w.readOK(err) {
		w.equal("number of entries", len(entries), len(kept))
		for i, e := range entries {
			w.equal("entry", entry{e.Key, e.Member, e.Delta(), false, false}, kept[i])
			w.equal("position", e.Position, int64(slices.Index(w.entries, kept[i])+1))
		}
	}
	if through := w.trimmedThrough(); through > 0 {
		w.readTrimmedJournal(j, kept, int64(through))
		return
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

// readTrimmedJournal requires that the total of the rest is right, and does not pass for that of the whole.
func (w *world) readTrimmedJournal(j *journalfs.Journal, kept []entry, through int64) {
	var sum int64
	for _, e := range kept {
		if e.delta > 0 || slices.Contains(kept, entry{key: e.key, member: e.member, delta: -e.delta}) {
			sum += e.delta
		}
	}
	if total, err := j.Totals(w.ctx, journalfs.Filter{After: through}); w.readOK(err) {
		w.equal("total", total.Quantity, sum)
		w.require(errors.Is(errorOf(j.Totals(w.ctx, journalfs.Filter{})), journalfs.ErrTrimmed), "the whole has a total")
	}
}
