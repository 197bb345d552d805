package persist_test

import (
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

type Page struct{ Title string }

func pages(t *testing.T, db *persist.DB) *persist.Table[*Page] {
	t.Helper()
	table, err := persist.NewTable(db, &persist.TableOptions[*Page]{Index: func(p *Page) string { return p.Title }})
	require.NoError(t, err)
	return table
}

func TestIndexFollowsItsTable(t *testing.T) {
	db, _ := newStore(t)
	ctx, table := t.Context(), pages(t, db)
	assert.Equal(t, "Page", table.Class())

	first, err := table.Store(ctx, "", &Page{"Home"})
	require.NoError(t, err)
	_, err = table.Store(ctx, "other", &Page{"Home"})
	require.ErrorIs(t, err, persist.ErrConflict)
	_, err = table.Store(ctx, first.Key, &Page{"Lost"}, persist.IfAbsent())
	require.ErrorIs(t, err, persist.ErrConflict)
	second, err := table.Update(ctx, first.Key, func(p *Page, _ bool) (*Page, error) { p.Title = "Start"; return p, nil })
	require.NoError(t, err)
	row, err := table.Lookup(ctx, "Start")
	require.NoError(t, err)
	assert.Equal(t, []persist.Row[*Page]{{Version: second, Value: &Page{"Start"}}, row}, append(collect(t, table.Search(ctx, persist.Query{})), row))

	// A write past the table counts too.
	_, err = db.Store(ctx, "Page", first.Key, Page{"Elsewhere"})
	require.NoError(t, err)
	_, err = table.Lookup(ctx, "Start")
	require.ErrorIs(t, err, persist.ErrNotFound)
	_, err = table.Store(ctx, "other", &Page{"Elsewhere"})
	require.EqualError(t, err, "Page.index/Elsewhere: conflict: Page/"+first.Key+" already has it")
	_, err = table.Store(ctx, "other", &Page{"Start"})
	require.NoError(t, err)
	_, err = table.Delete(ctx, "other")
	require.NoError(t, err)
	assert.Equal(t, []string{first.Key}, found(t, db, persist.Query{}))
}

func TestOneKeyWinsAName(t *testing.T) {
	db, dir := newStore(t)
	var wg sync.WaitGroup
	for i := range 4 {
		table := pages(t, open(t, dir))
		wg.Go(func() {
			for n := range 20 {
				if _, err := table.Store(t.Context(), strconv.Itoa(i*100+n), &Page{strconv.Itoa(n)}); err != nil {
					assert.ErrorIs(t, err, persist.ErrConflict)
				}
			}
		})
	}
	wg.Wait()
	assert.Len(t, found(t, db, persist.Query{Class: "Page"}), 20)
}
