package replica_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist/replica"
)

func (b *box) peers() (positions []int64) {
	b.inJournal(func(j *journalfs.Journal) error {
		status, err := j.Status(b.t.Context())
		for _, p := range status.Peers {
			positions = append(positions, p.Position)
		}
		return err
	})
	return positions
}

func TestTheClonesOfADiskArePeersOfTheirOwn(t *testing.T) {
	for name, plan := range map[string]*replica.Plan{"both ways": nil, "pulling": {Pull: replica.All()}} {
		t.Run(name, func(t *testing.T) {
			office, till := simBox(t), simBox(t)
			sell := func(n int) { office.record(fmt.Sprint(n), "member:ann", 1) }
			sell(1)
			till.syncWith(office, plan)
			till.offline(func() {})
			clone := simulatedBox(t, till.disk.Cut(0))
			sell(2)
			till.syncWith(office, plan)
			sell(3)
			clone.syncWith(office, plan)
			assert.ElementsMatch(t, []int64{2, 3}, office.peers())
			office.inJournal(func(j *journalfs.Journal) error {
				require.ErrorIs(t, errorOf(j.Trim(t.Context(), journalfs.TrimOptions{Through: 3})), journalfs.ErrStillNeeded)
				return nil
			})
			for n := 4; n < 7; n++ {
				sell(n)
				for _, store := range []*box{till, clone} {
					store.offline(func() {})
					store.syncWith(office, plan)
				}
			}
			assert.Equal(t, []int64{6, 6}, office.peers())
		})
	}
}

func TestAStoreKeepsItsNameWhenItLosesAClass(t *testing.T) {
	office, till := simBox(t), simBox(t)
	till.put("c/k", "v")
	office.record("1", "member:ann", 1)
	till.sync(office)
	till.remove("c/k")
	till.sync(office)
	assert.Equal(t, "v", till.get("c/k"))
	assert.Equal(t, []int64{1}, office.peers())
}

func TestAKeyThatWasDatedInTheFutureDoesNotWinForThat(t *testing.T) {
	for _, laterIsAtTheTill := range []bool{false, true} {
		till, office := simBox(t), simBox(t)
		till.skew.Store(int64(70 * 365 * 24 * time.Hour))
		till.put("c/k", "future")
		till.skew.Store(0)
		till.sync(office)
		first, second := till, office
		if laterIsAtTheTill {
			first, second = office, till
		}
		first.put("c/k", "earlier")
		time.Sleep(20 * time.Millisecond) // a file's change time is coarse
		second.put("c/k", "later")
		require.Greater(t, till.object("c/k").Time.Year(), time.Now().Year()+60)
		till.sync(office)
		assert.Equal(t, "later", office.get("c/k"))
		assert.Equal(t, []string{"c/k=earlier"}, office.losers())
	}
}
