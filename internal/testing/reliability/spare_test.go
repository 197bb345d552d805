package reliability

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
)

// inRun returns an app that has a spare file waiting in its class's folder.
func inRun(t *testing.T) *app {
	a := newApp(t)
	a.put("first", "value")
	a.put("second", "value")
	return a
}

// makingCalls returns the calls by which a store makes and fills files, in order.
func (a *app) makingCalls() (calls []simfs.Op) {
	a.proc.SetHook(func(c simfs.Call) error {
		if c.Op == simfs.Write || c.Op == simfs.CreateNameless {
			calls = append(calls, c.Op)
		}
		return nil
	})
	defer a.proc.SetHook(nil)
	a.put("k", "value")
	return calls
}

func TestARunOfWritesMakesEachFileDuringTheFlushBefore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := inRun(t)
		// The value and the record, and then the next file and its first byte.
		require.Equal(t, []simfs.Op{simfs.Write, simfs.Write, simfs.CreateNameless, simfs.Write}, a.makingCalls())

		time.Sleep(2 * time.Second)
		synctest.Wait() // for the tick that falls on this moment
		require.Equal(t, simfs.CreateNameless, a.makingCalls()[0], "an old spare has been kept")
	})
}

func TestSparesPauseAfterOneThatCouldNotBeUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := inRun(t)
		a.proc.SetHook(failing(is(simfs.CanCreate)))
		a.put("k", "value")
		require.Equal(t, []simfs.Op{simfs.CreateNameless, simfs.Write, simfs.Write}, a.makingCalls())

		time.Sleep(2 * time.Second)
		synctest.Wait() // for the tick that falls on this moment
		a.put("k", "value")
		require.Equal(t, simfs.Write, a.makingCalls()[0], "spares have not come back")
	})
}

func TestASpareFileAddsNothingToAValue(t *testing.T) {
	for name, value := range map[string]string{"empty": "", "one byte": "v", "two blocks": strings.Repeat("v", 5000)} {
		timeless(t, name, func(t *testing.T) {
			a := inRun(t)
			a.put("k", value)
			a.expect("k", value)
		})
	}
}

func TestASpareFileDoesNotGetAWriteIntoAnUnwritableFolderLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := inRun(t)
		a.proc.SetHook(func(c simfs.Call) error {
			if slices.Contains([]simfs.Op{simfs.CanCreate, simfs.Create, simfs.CreateNameless, simfs.Link}, c.Op) {
				return syscall.EACCES
			}
			return nil
		})
		err := a.storing("k", "value")()
		require.ErrorIs(t, err, syscall.EACCES)
		require.NotErrorIs(t, err, persist.ErrUnknownOutcome)

		a.proc.SetHook(nil)
		a.put("later", "value")
		a.expect("k", "")
	})
}
