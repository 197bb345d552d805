package reliability

import (
	"fmt"
	"hash/crc32"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
)

// recovery is the script that follows every crash.
func recovery(w *workload) {
	if w.clean {
		w.checkFiles("after a clean Close and a crash")
	}
	files := w.files(metaFolder)
	for _, p := range w.promises {
		if p.ofFiles != nil {
			w.must("the files", p.ofFiles(w.files()))
		}
		if p.ofDisk != nil {
			w.must("the disk", p.ofDisk(w.machine.StartProcess()))
		}
	}
	// What a reader is shown binds the writer, so only half the recoveries have one.
	if len(files) > 0 && crc32.ChecksumIEEE([]byte(strings.Join(files.names(), "")))%2 == 0 {
		reader := w.start(persist.Options{ReadOnly: true}, failAfter(20_000))
		reader.readAll(false)
		defer reader.readAll(false)
	}

	// A clock that has gone back must not let an old version win.
	c := w.start(persist.Options{Clock: stoppedAt(time.Unix(0, 0))})
	c.readAll(true)
	w.checkFiles("after Open")
	again := sized(fmt.Sprint("again", len(files)), small)
	for _, m := range w.lanes() {
		c.write(m, change{Verb: store, ID: id(m.classes[0] + "/gone/k"), Value: again})
	}
	c.gc()
	c.readAll(true)
	for _, p := range w.promises {
		if p.ofStore != nil {
			c.step("the store", p.ofStore)
		}
	}
	c.close()
	for name := range w.files(metaFolder) {
		if strings.Contains(name, ".tmp-") {
			w.must("gc", fmt.Errorf("%s is left over", name))
		}
	}
}

// failAfter ends a loop that would make calls for ever.
func failAfter(limit int64) simfs.Hook {
	var calls atomic.Int64
	return func(simfs.Call) error {
		if calls.Add(1) > limit {
			return fmt.Errorf("the process has made over %d calls", limit)
		}
		return nil
	}
}

// finish shows that a store that stayed open through a fault works once it is over.
func finish(c *client, m *model) {
	c.machine.Mend()
	c.write(m, put(id(m.classes[0]+"/k"), "last", small))
	c.gc()
	c.readAll(true)
	c.close()
}
