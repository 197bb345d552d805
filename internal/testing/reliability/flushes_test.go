package reliability

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
)

// plumbing is passed over when a flush is traced to the code that wants it.
var plumbing = []string{
	"wal.Log.flushFiles", "wal.Log.flushRecords", "disk.Dir.flushVolumes", "parallel.For", "wal.Log.FlushFiles", "wal.Log.withCheckpointLock", "collector.sweep.flush", "collector.sweep.try",
	"retry.While", "vfs.ReplaceFile", "disk.Dir.WithReserve", "disk.Dir.Flush", "wal.Log.writeHead", "wal.Log.storeHead",
}

// justified are the flushes whose removal no script notices, by a part of
// their names, and why each stays.
var justified = map[string]string{
	"sync in vfs.replace from vfs.ReplaceWithZeros":          "it keeps the log's blocks, which deletes need on a full disk",
	"sync in vfs.replace from disk.Dir.IgnoreInGit":          "an empty .gitignore would pass for a person's own",
	"backup.target.fill from backup.restore.fromChain":       "only the checks restore a chain; the script for streams needs the same flush",
	"sync in vfs.replace from backup.KeepID":                 "with an empty ID, a continuous backup would refuse the repaired store",
	"syncdir in disk.Dir.RemoveBackupList":                   "a list that came back would condemn a store's later changes",
	"syncdir in disk.Dir.MoveAside":                          "see TestARepairStaysDoneAfterAPowerCut; the scripts flush that folder again",
	"syncdir in vfs.MkdirAll":                                "the flush of the whole path passes over folders that refuse it; this one reports a refusal for a folder that we made",
	"syncdir in disk.Dir.startSettings":                      "a class that loses its first settings keeps all its versions, which only wastes space",
	"Dir.FlushClasses from":                                  "TestMishaps shows a setting that was seen after a kill, and then lost",
	"syncdata in wal.Log.zeroFrom":                           "see TestALogThatGoesOnAfterRecoveryRevivesNoLostRecord; no script has two unflushed records on a full disk",
	"syncfile in disk.Dir.Flush from wal.Log.releaseSpooled": "the content was flushed before it was logged; this keeps the modification time and the count of links",
	"syncdir in store.initialize":                            "only the first release would notice, after a migration",
	"syncdata in wal.Log.confirmHead":                        "see TestRecoveryReplacesNoFileThatAnUnseenHeadHasRetired; it takes a failed flush, a kill and a power cut",
	"from wal.Log.MarkTime":                                  "see TestCollectedHistoryAheadOfTheClockIsNotTakenForAbsenceAfterAPowerCut",
}

func reason(site crashtest.Site) string {
	for name, why := range justified {
		if strings.Contains(site.Name(), name) {
			return why
		}
	}
	return ""
}

// flushSites returns every flush that the scripts make, with the trials that make it.
func flushSites(t *testing.T) map[crashtest.Site][]crashtest.Trial {
	sites := map[crashtest.Site][]crashtest.Trial{}
	for name, trial := range trials(t) {
		if strings.HasPrefix(name, "crowd") {
			continue // which flushes it makes is a matter of timing
		}
		var mu sync.Mutex
		found := map[crashtest.Site]bool{}
		probe := trial
		probe.Hook = func(c simfs.Call) error {
			if c.Op.Flushes() {
				mu.Lock()
				defer mu.Unlock()
				found[crashtest.Caller(c, plumbing...)] = true
			}
			return nil
		}
		_, err := probe.AfterSkips(0)
		require.NoError(t, err)
		for site := range found {
			sites[site] = append(sites[site], trial)
		}
	}
	return sites
}

// lossWithout returns what a power cut loses once a flush is taken out, searching
// harder and harder.
func lossWithout(site crashtest.Site, trials []crashtest.Trial) error {
	for _, effort := range []struct{ window, cuts int }{{1, 2}, {6, 6}, {40, 12}} {
		for _, trial := range trials {
			trial.Cuts, trial.Hook = effort.cuts, crashtest.SkipFlush(site, plumbing...)
			if _, err := trial.AfterSkips(effort.window); err != nil {
				return err
			}
		}
	}
	return nil
}

func TestEveryFlushIsNeeded(t *testing.T) {
	if raceShare < 1 && !crashtest.Long() {
		t.Skip("it runs no code that TestPowerCuts does not")
	}
	sites := flushSites(t)
	for _, site := range slices.SortedFunc(maps.Keys(sites), func(a, b crashtest.Site) int { return strings.Compare(a.String(), b.String()) }) {
		t.Run(site.String(), func(t *testing.T) {
			if why := reason(site); why != "" {
				t.Skip(why)
			}
			require.Error(t, lossWithout(site, sites[site]), "nothing is lost without this flush: delete it, or justify it")
		})
	}
}
