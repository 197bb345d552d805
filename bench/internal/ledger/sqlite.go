package ledger

import (
	"bufio"
	"database/sql"
	"errors"
	"io"
	"time"

	"github.com/goccy/go-json"

	"github.com/fsjournal/fsjournal/bench/internal/group"
	"github.com/fsjournal/fsjournal/bench/internal/kv"
	"github.com/fsjournal/fsjournal/bench/internal/sqlite"
	"github.com/fsjournal/fsjournal/journalfs"
)

const schema = `
CREATE TABLE IF NOT EXISTS entries (
	position INTEGER PRIMARY KEY, kind TEXT, idempotency_key TEXT, member TEXT, verb TEXT, object TEXT,
	quantity INTEGER, context TEXT, occurred_at INTEGER, recorded_at INTEGER);
CREATE UNIQUE INDEX IF NOT EXISTS by_key ON entries (idempotency_key, kind);
CREATE INDEX IF NOT EXISTS by_member ON entries (member);
CREATE INDEX IF NOT EXISTS by_object ON entries (object);
CREATE INDEX IF NOT EXISTS by_verb ON entries (verb, occurred_at)`

// importBatch is how many imported rows share a transaction.
const importBatch = 50_000

// table does less than the journal: it validates nothing, leaves each context
// as JSON text, and totals without looking for cancellations.
type table struct {
	sqlite.DB
	insert, all, ofMember, byVerb *sql.Stmt
}

type tableRow struct {
	Key        string          `json:"idempotency_key"`
	Member     string          `json:"member"`
	Verb       string          `json:"verb"`
	Object     string          `json:"object"`
	Quantity   int64           `json:"quantity"`
	Context    json.RawMessage `json:"context"`
	OccurredAt time.Time       `json:"occurred_at"`
}

func openTable(dir string) (_ *table, err error) {
	t := new(table)
	t.DB, err = sqlite.Open(dir, kv.DefaultCache, schema, map[**sql.Stmt]string{
		&t.insert:   "INSERT OR IGNORE INTO entries VALUES (NULL, 'recorded', ?, ?, ?, ?, ?, ?, ?, unixepoch())",
		&t.all:      "SELECT * FROM entries ORDER BY position",
		&t.ofMember: "SELECT * FROM entries WHERE member = ? ORDER BY position",
		&t.byVerb:   "SELECT verb, count(*), sum(quantity) FROM entries GROUP BY verb",
	})
	return t, err
}

func (t *table) insertAll(rows []tableRow) error {
	return t.ExecAll(t.insert, len(rows), func(i int) []any {
		r := &rows[i]
		return []any{r.Key, r.Member, r.Verb, r.Object, r.Quantity, string(r.Context), r.OccurredAt.Unix()}
	})
}

func (t *table) Record(a journalfs.Activity) error { return t.recordAll([]journalfs.Activity{a}) }

func (t *table) recordAll(activities []journalfs.Activity) error {
	rows := make([]tableRow, len(activities))
	for i, a := range activities {
		context, err := json.Marshal(a.Context)
		if err != nil {
			return err
		}
		rows[i] = tableRow{a.Key, a.Member, a.Verb, a.Object, a.Quantity, context, a.OccurredAt}
	}
	return t.insertAll(rows)
}

// Import parses the next batch while the last is being inserted.
func (t *table) Import(r io.Reader) error {
	inserted := make(chan error, 1)
	inserted <- nil
	for lines := bufio.NewScanner(r); ; {
		rows, err := parseBatch(lines)
		if err := errors.Join(err, <-inserted); err != nil || len(rows) == 0 {
			return err
		}
		go func() { inserted <- t.insertAll(rows) }()
	}
}

func parseBatch(lines *bufio.Scanner) ([]tableRow, error) {
	var rows []tableRow
	for len(rows) < importBatch && lines.Scan() {
		rows = append(rows, tableRow{})
		if err := json.Unmarshal(lines.Bytes(), &rows[len(rows)-1]); err != nil {
			return nil, err
		}
	}
	return rows, lines.Err()
}

func (t *table) Replay(member string) (sum Sum, err error) {
	query, args := t.all, []any(nil)
	if member != "" {
		query, args = t.ofMember, []any{member}
	}
	var (
		r                            tableRow
		kind, context                string
		position, occurred, recorded int64
	)
	columns := []any{&position, &kind, &r.Key, &r.Member, &r.Verb, &r.Object, &r.Quantity, &context, &occurred, &recorded}
	err = sqlite.Each(query, func(rows *sql.Rows) error {
		err := rows.Scan(columns...)
		sum = sum.Plus(r.Quantity)
		return err
	}, args...)
	return sum, err
}

func (t *table) ByVerb() (map[string]Sum, error) {
	sums := map[string]Sum{}
	return sums, sqlite.Each(t.byVerb, func(rows *sql.Rows) error {
		var verb string
		var sum Sum
		err := rows.Scan(&verb, &sum.Count, &sum.Quantity)
		sums[verb] = sum
		return err
	})
}

// groupedTable has goroutines share transactions, as an application could arrange.
type groupedTable struct {
	*table
	commits group.Committer[journalfs.Activity]
}

func openGroupedTable(dir string) (Ledger, error) {
	t, err := openTable(dir)
	return &groupedTable{t, group.Committer[journalfs.Activity]{Flush: t.recordAll}}, err
}

func (g *groupedTable) Record(a journalfs.Activity) error { return g.commits.Commit(a) }
