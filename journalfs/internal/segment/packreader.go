package segment

import (
	"context"
	"slices"
	"sync"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/packindex"
)

// Lines are read together when the bytes between them cost less than a system
// call. Reads start small, for callers that stop early, and grow.
const (
	maxGap  = 2 << 10
	minSpan = 8 << 10
	maxSpan = 256 << 10
	longRun = 256 // a run of this many rows is worth a second goroutine
)

// allRows returns the shared, read-only slice 0, 1, 2 and so on.
var allRows = sync.OnceValue(func() []int {
	rows := make([]int, packindex.MaxRows)
	for i := range rows {
		rows[i] = i
	}
	return rows
})

// packReader reads one pack, through its index, for one goroutine.
type packReader struct {
	pack  *Pack
	file  *openPack
	index packindex.Cursor
	buf   []byte
	start int64 // of buf in the pack

	current entry.Entry
	ahead   *runAhead // nil until a scan needs it
}

func (p *Pack) reader(ctx context.Context) (packReader, error) {
	o, err := p.open(ctx)
	if err != nil {
		return packReader{}, err
	}
	return packReader{pack: p, file: o, index: packindex.Cursor{Index: o.index}}, nil
}

// err returns any failure of the index, after which its answers are invalid.
func (r *packReader) err() error {
	if r.index.Err == nil {
		return nil
	}
	return r.pack.readFailed(r.file, r.index.Err)
}

// readLines reads the lines of the rows from first to last.
func (r *packReader) readLines(first, last int) error {
	start, _ := r.index.Span(first)
	_, end := r.index.Span(last)
	if err := r.err(); err != nil {
		return err
	}
	r.start, r.buf = start, slices.Grow(r.buf[:0], int(end-start))[:end-start]
	if n, err := r.file.lines.ReadAt(r.buf, start); n < len(r.buf) {
		return r.pack.readFailed(r.file, err)
	}
	return nil
}

// parse parses a row that readLines has read.
func (r *packReader) parse(row int, e *entry.Entry) error {
	start, end := r.index.Span(row)
	position, sum := r.index.Position(row), r.index.LineSum(row)
	if err := r.err(); err != nil {
		return err
	}
	line := r.buf[start-r.start : end-r.start]
	if packindex.LineSum(line) != sum || entry.ParseLine(string(line), e) != nil || e.Position != position {
		return r.pack.readFailed(r.file, packindex.ErrDamaged)
	}
	return nil
}

func (r *packReader) entry(row int) (*entry.Entry, error) {
	if err := r.readLines(row, row); err != nil {
		return nil, err
	}
	e := new(entry.Entry)
	return e, r.parse(row, e)
}

// verbs returns which of the pack's verbs a query wants, and how many.
func (r *packReader) verbs(q *entry.Query) (wanted []bool, n int) {
	wanted = make([]bool, len(r.index.Verbs))
	for i, verb := range r.index.Verbs {
		wanted[i] = q.Verbs.Match(verb.Name)
		if wanted[i] {
			n++
		}
	}
	return wanted, n
}

// within reports whether all of the pack lies in a query's span of time.
func (r *packReader) within(q *entry.Query) bool {
	return q.InPeriod(r.index.MinTime) && q.InPeriod(r.index.MaxTime)
}

// rows returns, ascending, the rows that match a query, and perhaps a few whose
// member or object merely has the same hash. The caller must not change them.
func (r *packReader) rows(q *entry.Query) ([]int, error) {
	if r.index.MaxTime < q.Since || r.index.MinTime >= q.Until {
		return nil, nil
	}
	rows := r.rowsByReference(q)
	if q.After >= r.pack.First {
		from, _ := slices.BinarySearch(rows, r.index.RowAfter(q.After))
		rows = rows[from:]
	}
	if q.Through < r.pack.Last {
		to, _ := slices.BinarySearch(rows, r.index.RowAfter(q.Through))
		rows = rows[:to]
	}
	if len(rows) == 0 || len(q.Verbs) == 0 && r.within(q) {
		return rows, r.err()
	}
	wanted, n := r.verbs(q)
	if n == 0 {
		return nil, nil
	}
	var kept []int
	anyVerb, anyTime := n == len(wanted), r.within(q)
	for _, row := range rows {
		if (anyVerb || wanted[r.index.Verb(row)]) && (anyTime || q.InPeriod(r.index.Time(row))) {
			kept = append(kept, row)
		}
	}
	return kept, r.err()
}

func (r *packReader) rowsByReference(q *entry.Query) []int {
	if q.Member == "" && q.Object == "" {
		return allRows()[:r.index.Rows]
	}
	if q.Object == "" {
		return r.index.Find(nil, packindex.Member, packindex.Hash(q.Member))
	}
	rows := r.index.Find(nil, packindex.Object, packindex.Hash(q.Object))
	if q.Member == "" || len(rows) == 0 {
		return rows
	}
	byMember := r.index.Find(nil, packindex.Member, packindex.Hash(q.Member))
	return slices.DeleteFunc(rows, func(row int) bool {
		_, both := slices.BinarySearch(byMember, row)
		return !both
	})
}

// scan calls fn with each entry that matches a query, until it fails. No file
// is held while fn runs, so a slow caller holds up neither GC nor erasure.
func (r *packReader) scan(ctx context.Context, q *entry.Query, fn func(*entry.Entry) error) error {
	rows, err := r.rows(q)
	if err != nil || len(rows) == 0 {
		return err
	}
	if q.Reverse {
		rows = slices.Clone(rows)
		slices.Reverse(rows)
	}
	// Where rows come in long runs, a second goroutine parses every other run.
	var parsing sync.WaitGroup
	defer parsing.Wait()
	for span := int64(minSpan); len(rows) > 0; span = min(2*span, maxSpan) {
		if err := ctx.Err(); err != nil {
			return err
		}
		mine, theirs := rows[:r.runLength(rows, span)], 0
		rows = rows[len(mine):]
		if len(mine) >= longRun && len(rows) > 0 {
			theirs = r.runLength(rows, span)
			r.startAhead(&parsing, rows[:theirs], *q)
			rows = rows[theirs:]
		}
		if err := r.each(mine, q, fn); err != nil {
			return err
		}
		parsing.Wait()
		if theirs > 0 {
			if err := r.ahead.each(fn); err != nil {
				return err
			}
		}
	}
	return nil
}

// each reads a run of rows, and calls fn with those that match.
func (r *packReader) each(run []int, q *entry.Query, fn func(*entry.Entry) error) error {
	if err := r.readLines(min(run[0], run[len(run)-1]), max(run[0], run[len(run)-1])); err != nil {
		return err
	}
	for _, row := range run {
		if err := r.parse(row, &r.current); err != nil {
			return err
		}
		if !q.Matches(&r.current) {
			continue
		}
		if err := fn(&r.current); err != nil {
			return err
		}
	}
	return nil
}

// runAhead is the matches in a run that another goroutine has read.
type runAhead struct {
	reader  packReader
	matches []entry.Entry
	err     error // what ended the run early
}

func (r *packReader) startAhead(parsing *sync.WaitGroup, run []int, q entry.Query) {
	if r.ahead == nil {
		r.ahead = &runAhead{reader: packReader{pack: r.pack, file: r.file, index: r.index}}
	}
	a := r.ahead
	a.matches = slices.Grow(a.matches[:0], len(run))
	parsing.Go(func() {
		a.err = a.reader.each(run, &q, func(e *entry.Entry) error {
			a.matches = append(a.matches, *e)
			return nil
		})
	})
}

func (a *runAhead) each(fn func(*entry.Entry) error) error {
	for i := range a.matches {
		if err := fn(&a.matches[i]); err != nil {
			return err
		}
	}
	return a.err
}

// runLength returns how many of the leading rows to fetch in one read.
func (r *packReader) runLength(rows []int, span int64) int {
	from, to := r.index.Span(rows[0])
	for n := 1; n < len(rows); n++ {
		start, end := r.index.Span(rows[n])
		if start-to > maxGap || from-end > maxGap || to-from > span {
			return n
		}
		from, to = min(from, start), max(to, end)
	}
	return len(rows)
}
