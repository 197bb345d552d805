package main

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

type till struct {
	*testing.T
	dir     string
	elapsed atomic.Int64
}

func (t *till) open() *persist.DB {
	clock := func() time.Time {
		return time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC).Add(time.Duration(t.elapsed.Load()))
	}
	db, err := persist.Open(t.dir, &persist.Options{JSON: true, Clock: clock})
	require.NoError(t, err)
	return db
}

// do runs a command line on a handle of its own, and returns its output or its error.
func (t *till) do(line string) string {
	db := t.open()
	defer func() { assert.NoError(t, db.Close()) }()
	var out strings.Builder
	if err := run(t.Context(), db, &out, strings.Fields(line)...); err != nil {
		return err.Error()
	}
	return out.String()
}

func TestTwoDaysOfTrade(t *testing.T) {
	s := &till{T: t, dir: t.TempDir()}
	for _, line := range []string{"deliver tea 3 250", "deliver cake 1 400", "join Ann ann@example.org", "add ANN@example.org tea 2", "add ann@example.org cake 2"} {
		require.Empty(t, s.do(line))
	}
	assert.Contains(t, s.do("join Other Ann@example.org"), "already has it")
	assert.Equal(t, usage, s.do("add ann@example.org tea -1"))
	assert.Equal(t, "only 1 of cake in stock", s.do("checkout ann@example.org"))
	require.Empty(t, s.do("deliver cake 1 400"))
	assert.Equal(t, "1300 cents\n", s.do("checkout ann@example.org"))

	require.Empty(t, s.do("add ann@example.org tea 1"))
	s.elapsed.Add(int64(24 * time.Hour))
	assert.Contains(t, s.do("checkout ann@example.org"), "not found", "the cart has expired")
	require.Empty(t, s.do("add ann@example.org tea 1"))
	assert.Equal(t, "250 cents\n", s.do("checkout ann@example.org"))
	assert.Equal(t, "2027-01-02 1 sales 1300 cents\n2027-01-03 1 sales 250 cents\n", s.do("takings"))

	db := s.open()
	shop, err := openShop(t.Context(), db)
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	mails, sent := make(chan Mail, 2), make(chan error)
	go func() { sent <- shop.send(ctx, func(m Mail) error { mails <- m; return nil }) }()
	assert.ElementsMatch(t, []string{"Thank you, Ann. You paid 1300 cents.", "Thank you, Ann. You paid 250 cents."}, []string{(<-mails).Text, (<-mails).Text})
	stop()
	require.NoError(t, <-sent)
	require.NoError(t, shop.sales.Close())
	require.NoError(t, db.Close())
}

func TestTillsDoNotSellWhatIsNotThere(t *testing.T) {
	s := &till{T: t, dir: t.TempDir()}
	require.Empty(t, s.do("deliver tea 5 100"))
	var tills sync.WaitGroup
	for i := range 8 {
		tills.Go(func() {
			email := strconv.Itoa(i) + "@example.org"
			assert.Empty(t, s.do("join Someone "+email)+s.do("add "+email+" tea 1"))
			assert.Contains(t, []string{"100 cents\n", "only 0 of tea in stock"}, s.do("checkout "+email))
		})
	}
	tills.Wait()
	assert.Equal(t, "2027-01-02 5 sales 500 cents\n", s.do("takings"))
}
