package mishaps

import (
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
	syncing "github.com/fsjournal/fsjournal/persist/replica"
)

// peerStore is a store on another machine, to which no mishap happens.
type peerStore struct {
	disk *simfs.Disk
	keys int // that both stores must have after a sync
}

// sync has each store add a key to a class that nothing else writes. Whatever has happened
// to this store since the last sync, both must then have every key that was ever synced.
func (w *world) sync() {
	const class = "synced"
	w.freeDisk()
	p := w.writer()
	w.logf("%v: Sync", p)
	if w.peer.disk == nil {
		w.peer.disk = simfs.New(simfs.Options{})
	}
	process := w.peer.disk.Start(nil)
	defer process.Exit()
	peer, err := persist.Open(process.Path(storeDir), &persist.Options{NoGC: true, Logger: slog.New(slog.DiscardHandler)})
	w.must(err)
	defer peer.Close() //nolint:errcheck // its next Open would tell
	stores := []*persist.DB{p.DB, peer}
	for _, db := range stores {
		w.peer.keys++
		w.must(errorOf(db.Store(w.ctx, class, fmt.Sprint(w.peer.keys), "v")))
	}

	near, far := net.Pipe()
	served := make(chan error, 1)
	go func() {
		_, err := syncing.New(peer, nil).Serve(w.ctx, far, syncing.Access{Read: syncing.Only(class), Write: syncing.Only(class)})
		served <- errors.Join(err, far.Close())
	}()
	w.age(w.now())
	_, err = syncing.New(p.DB, nil).Sync(w.ctx, near, nil)
	w.must(errors.Join(err, near.Close(), <-served))
	w.age(w.now())
	for _, db := range stores {
		objects, err := db.FetchPrefix(w.ctx, class, "")
		w.must(err)
		w.equal("synced keys", len(objects), w.peer.keys)
	}
}
