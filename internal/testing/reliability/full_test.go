package reliability

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// survivesAFullDisk has fill take all the free space, and then makes room through
// the store alone.
func survivesAFullDisk(t *testing.T, db *persist.DB, reopen func() *persist.DB, fill func()) {
	a, bulky := &app{DB: db, t: t}, strings.Repeat("x", 1<<20)
	a.put("k", "old")
	for i := range 4 {
		a.put(fmt.Sprint("d/bulky", i), bulky)
	}
	a.ok(a.Checkpoint(background))
	fill()

	err := a.storing("k", bulky)()
	require.True(t, vfs.IsFull(err), "the write gave %v", err)
	require.NotErrorIs(t, err, persist.ErrUnknownOutcome)
	a.expect("k", "old")
	a.ok(a.Close())
	fill()
	a.DB = reopen()

	for i := range 4 {
		a.del(fmt.Sprint("d/bulky", i))
	}
	require.GreaterOrEqual(t, a.gc().Bytes, int64(4<<20))
	a.put("k", bulky)
	a.ok(a.Close())
	a.DB = reopen()
	require.Equal(t, []string{"k"}, a.keys())
	require.Len(t, a.get("k")[0], len(bulky))
	a.ok(a.Close())
}

func (a *app) fill() {
	a.disk.SetCapacity(a.disk.Used())
}

func TestDeleteAndGCMakeRoomOnAFullDisk(t *testing.T) {
	for _, opts := range []simfs.Options{ext4, exFAT} {
		a := launch(t, simfs.New(opts), persist.Options{})
		survivesAFullDisk(t, a.DB, func() *persist.DB { return a.another().DB }, a.fill)
	}
}

func TestRecoveryWorksOnAFullDisk(t *testing.T) {
	a := newApp(t)
	a.ok(a.Close())
	a.ok(a.proc.SyncAll(a.dir))
	a = a.another()
	a.put("d/k", "value")
	cut := attach(t, a.disk.Cut(0))
	cut.fill()
	cut.another().expect("d/k", "value")
}

// Seen in caddy#4897.
func TestTheDiskFillsAtEachStepOfAWrite(t *testing.T) {
	for _, size := range []int{small, large} {
		next := sized("new", size).value()
		atEveryCall(t, func(t *testing.T, nth func(simfs.Call) bool) (reached bool) {
			a := newApp(t)
			a.put("k", "old")
			a.put("spare", strings.Repeat("x", 4*large))
			reached, finish := a.trap(nth).Run(a.storing("k", next))
			a.fill()
			switch err := finish(); {
			case err == nil:
				a.expect("k", next)
			case errors.Is(err, persist.ErrUnknownOutcome):
				require.Contains(t, []string{"old", next}, a.get("k")[0])
			default:
				require.True(t, vfs.IsFull(err), err)
				a.expect("k", "old")
			}
			a.del("spare")
			a.gc()
			a.put("k", next)
			a.afterCut(0).expect("k", next)
			return reached
		})
	}
}
