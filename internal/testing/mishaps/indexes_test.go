package mishaps

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/persist"
)

// firstLine is the field by which the classes are indexed. No two values share it, unless one was copied.
func firstLine(value string) string {
	line, _, _ := strings.Cut(value, "\n")
	return line
}

// indexOf returns a table over a class that the other operations write past it. It lasts as long as its process.
func (w *world) indexOf(p *process, class string) *persist.Table[string] {
	if p.tables[class] == nil {
		table, err := persist.NewTable(p.DB, &persist.TableOptions[string]{Class: class, Indexes: map[string]persist.Index[string]{
			"line": {Fields: func(value string) []any { return []any{firstLine(value)} }},
		}})
		w.must(err)
		p.tables[class] = table
	}
	return p.tables[class]
}

// indexQuery is a range of first lines. It is read in pages if it has a limit.
type indexQuery struct {
	from, to string
	reverse  bool
	limit    int
}

func (w *world) anyIndexQuery() indexQuery {
	return indexQuery{pick(w, "", "", "", "value-2"), pick(w, "w", "w", "w", "value-3"), w.oneIn(2), pick(w, 0, 0, 1, 2)}
}

// indexAnswer is what all pages of a query have given.
type indexAnswer struct {
	indexQuery
	rows       []persist.Row[string]
	unreadable map[string]error
}

func (q indexQuery) ask(ctx context.Context, table *persist.Table[string]) (indexAnswer, error) {
	a := indexAnswer{indexQuery: q, unreadable: map[string]error{}}
	page := persist.IndexQuery{Index: "line", From: q.from, To: q.to, Reverse: q.reverse, Limit: q.limit}
	for {
		before := len(a.rows)
		for row, err := range table.Find(ctx, page) {
			switch {
			case err == nil:
				a.rows, page.After = append(a.rows, row), row.Cursor
			case row.Key == "":
				return a, err
			default:
				a.unreadable[row.Key] = err
			}
		}
		if q.limit == 0 || len(a.rows) < before+q.limit {
			return a, nil
		}
	}
}

// verifyAnswer compares an answer with the version of each key, which is nil if that is absent. It ignores any other key.
func (w *world) verifyAnswer(a indexAnswer, versions map[string]*version) {
	var got, want []string
	for _, key := range slices.Sorted(maps.Keys(versions)) {
		v := versions[key]
		if err := a.unreadable[key]; err != nil {
			w.readOK(err)
			w.require(v != nil, "the index reports %s, which is absent: %v", key, err)
		} else if v != nil && a.from <= firstLine(v.value) && firstLine(v.value) < a.to {
			want = append(want, key)
		}
	}
	slices.SortFunc(want, func(x, y string) int {
		return cmp.Or(cmp.Compare(versions[x].value, versions[y].value), cmp.Compare(x, y))
	})
	if a.reverse {
		slices.Reverse(want)
	}
	for _, row := range a.rows {
		if v, known := versions[row.Key]; known {
			got = append(got, row.Key)
			w.verifyObject(persist.Object{Version: row.Version, Data: []byte(row.Value)}, nil, v)
		}
	}
	w.require(slices.Equal(got, want), "the index gives %v for %+v, want %v", got, a.indexQuery, want)
}

func (w *world) find() { w.verifyIndex(w.anyProcess(), pick(w, w.classes...)) }

func (w *world) verifyIndex(p *process, c *class) {
	q := w.anyIndexQuery()
	w.logf("%v: Find in %s, %+v", p, c.name, q)
	want := w.currentVersions(p, c)
	answer, err := q.ask(w.ctx, w.indexOf(p, c.name))
	w.must(err)
	w.verifyAnswer(answer, want)
}

// currentVersions is [world.current] for every key. The class is nil if it has been moved, which leaves no keys.
func (w *world) currentVersions(p *process, c *class) map[string]*version {
	versions := map[string]*version{}
	w.atOneMoment(func() {
		for _, key := range keyNames {
			versions[key] = nil
			if c != nil {
				versions[key] = w.current(p, c, key)
			}
		}
	})
	return versions
}
