package reliability

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/crashtest"
	"github.com/fsjournal/fsjournal/internal/simfs"
)

// plumbing is passed over when a flush is traced to the code that wants it.
var plumbing = []string{
	"wal.Log.flushFiles", "wal.Log.FlushFiles", "wal.Log.withCheckpointLock", "gc.sweep.flush", "gc.sweep.try",
	"lockfile.Poll", "disk.Dir.WithReserve", "disk.Dir.Flush", "wal.Log.writeHead",
}

// justified are the flushes whose removal no script notices, and why each stays.
var justified = map[string]string{}

// flushSites returns every flush that the scripts or their recoveries make, with
// the trials in which it happens, those where it is most frequent first.
func flushSites(t *testing.T) map[crashtest.Site][]crashtest.Trial {
	sites := map[crashtest.Site][]crashtest.Trial{}
	for _, trial := range trials(t) {
		var mu sync.Mutex
		found := map[crashtest.Site]bool{}
		probe := trial
		probe.Share, probe.Hook = 0.05, func(c simfs.Call) error {
			if c.Op.Flushes() {
				mu.Lock()
				defer mu.Unlock()
				found[crashtest.Caller(c, plumbing...)] = true
			}
			return nil
		}
		_, err := probe.PowerCuts()
		require.NoError(t, err)
		for site := range found {
			sites[site] = append(sites[site], trial)
		}
	}
	return sites
}

func TestEveryFlushIsNeeded(t *testing.T) {
	sites := flushSites(t)
	for _, site := range slices.SortedFunc(maps.Keys(sites), func(a, b crashtest.Site) int { return strings.Compare(a.String(), b.String()) }) {
		t.Run(site.String(), func(t *testing.T) {
			for _, trial := range sites[site] {
				trial.Cuts, trial.Again, trial.Share, trial.Hook = 4, 0.02, 0.2, crashtest.SkipFlush(site, plumbing...)
				if _, err := trial.PowerCuts(); err != nil {
					t.Logf("%.100s", err)
					return
				}
			}
			require.Contains(t, justified, site.Name(), "nothing is lost without this flush")
		})
	}
}
