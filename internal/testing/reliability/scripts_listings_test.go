package reliability

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
)

func init() { scripts["listings"] = listings }

// withListings are the scripts that also run on a disk whose folders are all large.
var withListings = []string{"listings", "collection", "handover", "deferred"}

// inTurn reports whether a call changes the disk while the script waits. Listings are stored in the
// background, where a read would race with the script's next write.
func inTurn(call simfs.Call) bool {
	return (call.Op.Changes() || call.Op.Flushes()) && !strings.Contains(call.Path, "/listings/")
}

// listings has writers keep and hand over stored listings, while a person adds a file that nobody flushes.
func listings(w *workload) {
	m, first, second := w.lane("a"), w.start(persist.Options{NoGC: true}), w.start(persist.Options{NoGC: true})
	reader := w.start(persist.Options{ReadOnly: true})
	first.write(m, put("a/k", "k1", small), put("a/confidential", "c1", small))
	if first.plant(sized("planted", small)) != "" {
		w.promise(promise{ofDisk: showsEveryFile})
		w.byHand(func(dir string) error { return writeByHand(versionPath(dir, "hand/added", time.Now()), "") })
	}
	first.close()
	reader.read(m, false)
	second.write(m, put("a/big", "b1", large))
	first.write(m, del("a/k"), put("a/sub/k", "s1", small))
	idle(time.Millisecond)
	second.checkpoint() // which flushes the listings, and so lets a power cut keep them
	if first.write(m, change{Verb: purge, ID: "a/confidential"}) {
		w.promise(promise{ofFiles: func(files tree) error {
			if traces := files.holding("confidential"); len(traces) > 0 {
				return fmt.Errorf("the purged key is named in %v", traces)
			}
			return nil
		}})
	}
	second.write(m, put("a/k", "k2", small))
	second.close()
	finish(first, m)
}

// showsEveryFile checks that a reader finds the person's key exactly if its file is there.
func showsEveryFile(p *simfs.Process) error {
	dir := p.Path(crashtest.StoreDir)
	files, err := readTree(filepath.Join(dir, "hand"))
	if err != nil {
		return err
	}
	db, err := persist.Open(dir, &persist.Options{ReadOnly: true, Logger: quiet})
	if err != nil {
		return err
	}
	found, err := searchKeys(db, "hand")
	if err == nil && slices.Contains(found, "hand/added") != files.has("added.") {
		err = fmt.Errorf("a search finds %v among the files %v", found, files.names())
	}
	return errors.Join(err, db.Close())
}

func searchKeys(db *persist.DB, class string) (found []id, err error) {
	for v, err := range db.Search(background, persist.Query{Class: class}) {
		if err != nil {
			return nil, err
		}
		found = append(found, idOf(v))
	}
	return found, nil
}
