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

// withPeer opens the peer's store.
func (w *world) withPeer(work func(*persist.DB, *simfs.Process)) {
	if w.peer.disk == nil {
		w.peer.disk = simfs.New(simfs.Options{})
	}
	process := w.peer.disk.Start(nil)
	defer process.Exit()
	peer, err := persist.Open(process.Path(storeDir), &persist.Options{NoGC: true, Logger: slog.New(slog.DiscardHandler)})
	w.must(err)
	defer peer.Close() //nolint:errcheck // its next Open would tell
	work(peer, process)
}

func (w *world) syncClass(db, peer *persist.DB, class string) {
	near, far := net.Pipe()
	served := make(chan error, 1)
	go func() {
		_, err := syncing.New(peer, nil).Serve(w.ctx, far, syncing.Access{Read: syncing.Only(class), Write: syncing.Only(class)})
		served <- errors.Join(err, far.Close())
	}()
	w.age(w.now())
	_, err := syncing.New(db, nil).Sync(w.ctx, near, nil)
	w.must(errors.Join(err, near.Close(), <-served))
	w.age(w.now())
}

func (w *world) requireKeys(db *persist.DB, class string, want int) {
	objects, err := db.FetchPrefix(w.ctx, class, "")
	w.must(err)
	w.equal("keys in "+class, len(objects), want)
}

// sync has each store add a key to a class that nothing else writes. Whatever has happened
// to this store since the last sync, both must then have every key that was ever synced.
func (w *world) sync() {
	const class = "synced"
	w.freeDisk()
	p := w.writer()
	w.logf("%v: Sync", p)
	w.withPeer(func(peer *persist.DB, _ *simfs.Process) {
		stores := []*persist.DB{p.DB, peer}
		for _, db := range stores {
			w.peer.keys++
			w.must(errorOf(db.Store(w.ctx, class, fmt.Sprint(w.peer.keys), "v")))
		}
		w.syncClass(p.DB, peer, class)
		for _, db := range stores {
			w.requireKeys(db, class, w.peer.keys)
		}
	})
}

// syncRemoval has the peer lose a class's files by hand, over two syncs with a mishap between them. This store
// must keep the first value as a loser, and give it back.
func (w *world) syncRemoval() {
	class := fmt.Sprint("removed", w.step)
	names := []string{"1", "2", "3"}
	sync := func(removed []string, left int) {
		w.freeDisk()
		p := w.writer()
		w.logf("%v: Sync after the peer has lost the files of %v", p, removed)
		w.withPeer(func(peer *persist.DB, process *simfs.Process) {
			found, err := peer.Fetch(w.ctx, class, removed...)
			w.must(err)
			for _, o := range found {
				w.must(process.Remove(peer.Path(o.Version)))
			}
			w.syncClass(p.DB, peer, class)
			w.requireKeys(p.DB, class, left)
			w.requireKeys(peer, class, left)
		})
	}
	w.withPeer(func(peer *persist.DB, _ *simfs.Process) {
		for _, name := range names {
			w.must(errorOf(peer.Store(w.ctx, class, name, "v")))
		}
	})
	sync(nil, 3)
	sync(names[:1], 2)
	pick(w, (*world).cutPower, (*world).restart, (*world).collect, (*world).copyStore, (*world).checkAndRepair)(w)
	sync(names[1:], 3)
}
