package reliability

import (
	"iter"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
)

// The disks that the trials run on: one that can do all, and one like a memory card.
var (
	ext4  = simfs.Options{}
	exFAT = simfs.Options{Fold: true, NoLinks: true, NoNameless: true, NoSyncAll: true, NoWatcher: true, NoAttrs: true}
	// On this one, every folder has a stored listing.
	largeFolders = simfs.Options{LargeFolders: true}
)

// share is the part of a trial that the short form runs.
func share(short float64) float64 {
	if crashtest.Long() {
		return 1
	}
	return short * raceShare
}

// trials yields every script on every disk.
func trials(t *testing.T) iter.Seq2[string, crashtest.Trial] {
	return func(yield func(string, crashtest.Trial) bool) {
		for _, name := range slices.Sorted(maps.Keys(scripts)) {
			plan := planOf(t, scripts[name])
			if !yield(name+" on ext4", crashtest.Trial{Disk: ext4, Plan: plan}) ||
				!yield(name+" on exFAT", crashtest.Trial{Disk: exFAT, Plan: plan}) {
				return
			}
			if (crashtest.Long() || slices.Contains(withListings, name)) && !yield(name+" in large folders", crashtest.Trial{Disk: largeFolders, Plan: plan}) {
				return
			}
		}
	}
}

func TestPowerCuts(t *testing.T) {
	total := 0
	for name, trial := range trials(t) {
		t.Run(name, func(t *testing.T) {
			trial.Cuts, trial.Again, trial.Share = crashtest.Scale(2, 12), 0.005, share(0.1)
			states, err := trial.PowerCuts()
			require.NoError(t, err)
			total += states
		})
	}
	t.Logf("%d crash states", total)
}

func TestFaults(t *testing.T) {
	total := 0
	for name, trial := range trials(t) {
		for _, fault := range crashtest.Faults() {
			t.Run(name+"/"+fault.Name, func(t *testing.T) {
				trial.Cuts, trial.Share = 1, share(0.01)
				runs, err := trial.Fail(fault)
				require.NoError(t, err)
				total += runs
			})
		}
	}
	t.Logf("%d runs with a fault", total)
}
