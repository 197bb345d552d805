package scenario

import (
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

// pay moves money between accounts in different folders, and records each move with it.
func pay(stop context.Context, db *persist.DB, j *journalfs.Journal, _ []string) error {
	for ctx := context.Background(); stop.Err() == nil; {
		from := rand.IntN(12)
		to, amount := (from+1+rand.IntN(11))%12, 1+rand.Int64N(100)
		name := func(i int) string { return strconv.Itoa(i%3) + "/" + strconv.Itoa(i) }
		accounts, err := db.Fetch(ctx, "accounts", name(from), name(to))
		if err != nil {
			return err
		}
		var b persist.Batch
		for i, change := range []int64{-amount, amount} {
			balance, err := number(accounts[i])
			if err != nil {
				return err
			}
			b.Store("accounts", accounts[i].Key, balance+change, persist.IfVersion(accounts[i].Version))
		}
		paid := journalfs.Activity{Key: keys.Generate(), Member: "account:" + name(from), Verb: "paid", Object: "account:" + name(to), Quantity: amount}
		if _, err := j.RecordWith(ctx, paid, &b); err != nil && !errors.Is(err, persist.ErrConflict) {
			return err
		}
		time.Sleep(time.Millisecond) // or the payers would leave the test no core
	}
	return nil
}

func TestBackupsOfALiveStoreBalance(t *testing.T) {
	t.Parallel()
	dir, backups := t.TempDir(), t.TempDir()
	defer four(t, "pay", dir)()
	live, _ := open(t, dir, &persist.Options{ReadOnly: true})

	var link string
	count, payments := crashtest.Scale(4, 60), 0
	for i := range count {
		time.Sleep(400 * time.Millisecond)
		backup := filepath.Join(backups, strconv.Itoa(i))
		_, err := live.Backup(t.Context(), backup, &persist.BackupOptions{Link: link})
		require.NoError(t, err)
		findings, err := persist.Check(t.Context(), backup, nil)
		require.NoError(t, err)
		require.Empty(t, findings)
		payments, link = audit(t, backup), backup
	}
	assert.Positive(t, payments)
	t.Logf("%d backups balance; the last holds %d payments", count, payments)
}

// audit requires each balance to be what the journal makes it.
func audit(t *testing.T, dir string) (payments int) {
	t.Helper()
	db, j := open(t, dir, &persist.Options{ReadOnly: true})
	want, got := map[string]int64{}, map[string]int64{}
	for entry, err := range j.Read(t.Context(), journalfs.Filter{}) {
		require.NoError(t, err)
		want[strings.TrimPrefix(entry.Member, "account:")] -= entry.Quantity
		want[strings.TrimPrefix(entry.Object, "account:")] += entry.Quantity
		payments++
	}
	accounts, err := db.FetchPrefix(t.Context(), "accounts", "")
	require.NoError(t, err)
	for _, account := range accounts {
		got[account.Key], err = number(account)
		require.NoError(t, err)
	}
	require.Equal(t, want, got)
	return payments
}
