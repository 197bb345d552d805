package disk

import (
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

func TestTheReserveMakesRoomOnAFullDisk(t *testing.T) {
	x := newFixture(t)
	require.NoError(t, x.FillReserve())
	x.sim.SetCapacity(x.sim.Used())
	_, err := x.Draft(class, []byte("value"))
	require.True(t, vfs.IsFull(err), err)

	assert.Equal(t, "value", x.read(x.Path(x.place("k"))))
	assert.False(t, x.ReserveIsLow())
	require.NoError(t, x.FillReserve(), "a full disk is no failure")
}

func TestTheReserveIsSpentSmallestFirstAndOnlyForSpace(t *testing.T) {
	x := newFixture(t)
	require.NoError(t, x.GrowReserve(2*largeReserve+1))
	full := x.sim.Used()
	require.ErrorIs(t, x.WithReserve(func() error { return syscall.EIO }), syscall.EIO)
	assert.Equal(t, full, x.sim.Used())

	var freed []int64
	for used := full; x.SpendReserve(true); used = x.sim.Used() {
		freed = append(freed, used-x.sim.Used())
		assert.Equal(t, len(freed) >= smallReserves/2, x.ReserveIsLow())
	}
	assert.Equal(t, append(slices.Repeat([]int64{smallReserve}, smallReserves), largeReserve, largeReserve, largeReserve), freed)
	require.ErrorIs(t, x.WithReserve(func() error { return syscall.ENOSPC }), syscall.ENOSPC)
	require.NoError(t, x.FillReserve())
	assert.Equal(t, full, x.sim.Used())
}

func TestTwoFilesOfTheReserveStayForUrgentWork(t *testing.T) {
	x := newFixture(t)
	require.NoError(t, x.GrowReserve(largeReserve))
	spend := func(all bool) (files int) {
		for x.SpendReserve(all) {
			files++
		}
		return files
	}
	assert.Equal(t, smallReserves-1, spend(false))
	assert.Equal(t, 2, spend(true))
}

func TestACopiedReserveFileGetsItsSpaceBack(t *testing.T) {
	x := newFixture(t)
	require.NoError(t, x.FillReserve())
	full := x.sim.Used()
	require.NoError(t, vfs.ReplaceFile(x.FS, x.reservePath(0), nil, x.Perm))
	require.NoError(t, x.FillReserve())
	assert.Equal(t, full, x.sim.Used())
}
