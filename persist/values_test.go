package persist_test

import (
	"math"
	"net/netip"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

type (
	gauge struct {
		Name  string
		Value float64
		From  netip.Addr `json:"ip,omitempty"`
	}
	ticket struct{ n int }
)

func (g gauge) String() string  { return g.Name }
func (t ticket) String() string { return strconv.Itoa(t.n) }

func TestARowComesBackOrIsRefused(t *testing.T) {
	db, _ := newStore(t)
	for _, index := range []func(gauge) string{nil, gauge.String} {
		gauges, err := persist.NewTable(db, &persist.TableOptions[gauge]{Index: index})
		require.NoError(t, err)
		want := gauge{"boiler", 1, netip.IPv6Loopback()}
		_, err = gauges.Store(t.Context(), "k", want)
		require.NoError(t, err)
		_, err = gauges.Store(t.Context(), "k", gauge{Name: "text"}, persist.Ext("txt"))
		require.ErrorIs(t, err, persist.ErrUnserializable)
		row, err := gauges.Get(t.Context(), "k")
		require.NoError(t, err)
		assert.Equal(t, want, row.Value)
	}

	gauges, err := persist.NewTable[gauge](open(t, t.TempDir(), persist.Options{JSON: true, NoGC: true}), nil)
	require.NoError(t, err)
	_, err = gauges.Store(t.Context(), "k", gauge{Name: "boiler", Value: math.NaN()})
	require.ErrorIs(t, err, persist.ErrUnserializable)

	tickets, err := persist.NewTable[ticket](db, nil)
	require.NoError(t, err)
	_, err = tickets.Update(t.Context(), "k", func(ticket, bool) (ticket, error) { return ticket{7}, nil })
	require.ErrorIs(t, err, persist.ErrUnserializable)
	assert.Equal(t, "txt", put(t, db, "k", ticket{7}).Ext, "outside a table its text is stored")
}

func TestStoringAnUnchangedTreeWritesNothing(t *testing.T) {
	db, dir := newStore(t)
	counts := map[string]int{}
	for i := range 20 {
		counts[strconv.Itoa(i)] = i
	}
	content := tree{"list": []any{counts}, "struct": struct{ Counts map[string]int }{counts}, "folder": counts}
	require.NoError(t, db.StoreTree(t.Context(), "c", "", content))
	before := files(t, dir)
	require.NoError(t, db.StoreTree(t.Context(), "c", "", content))
	assert.Equal(t, before, files(t, dir))

	put(t, db, "page", "# Title", persist.Ext("md"))
	put(t, db, "port", 80, persist.Ext("json"))
	put(t, db, "map", counts)
	before = files(t, dir)
	read := getTree(t, db, "")
	require.NoError(t, db.StoreTree(t.Context(), "c", "", read))
	assert.Equal(t, before, files(t, dir))

	read["map"].(tree)["0"] = int64(9)
	require.NoError(t, db.StoreTree(t.Context(), "c", "", read))
	assert.Equal(t, read, getTree(t, db, ""))
}
