package reliability

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/replica"
)

func init() { scripts["sync"] = syncing }

// withPeer opens the store on another machine, which no fault hits. It returns that disk as it is afterwards.
func withPeer(disk *simfs.Disk, work func(*persist.DB) error) (*simfs.Disk, error) {
	disk = disk.Cut(0)
	p := disk.Start(nil)
	defer p.Exit()
	db, err := persist.Open(p.Path(crashtest.StoreDir), &persist.Options{NoGC: true, Logger: quiet})
	if err != nil {
		return nil, err
	}
	return disk, errors.Join(work(db), db.Close())
}

func syncStores(db, peer *persist.DB) error {
	near, far := net.Pipe()
	served := make(chan error, 1)
	scope := replica.Only("s", "t")
	go func() {
		_, err := replica.New(peer, nil).Serve(background, far, replica.Access{Read: scope, Write: scope})
		served <- errors.Join(err, far.Close())
	}()
	_, err := replica.New(db, nil).Sync(background, near, nil)
	return errors.Join(err, near.Close(), <-served)
}

// syncing receives a batch with a delete, a large value and a conflict, and sends a write. After any
// crash the batch is whole or absent, and another sync finishes the work without a false conflict.
func syncing(w *workload) {
	first := write{put("s/gone", "old", small), put("t/k", "first", small)}
	second := write{del("s/gone"), put("t/k", "second", small), put("s/big", "big", large), put("s/both", "theirs", small)}
	ours := write{put("s/both", "ours", small), put("t/own", "own", small)}
	peerDisk, err := withPeer(simfs.New(ext4), func(peer *persist.DB) error { return first.perform(background, peer) })
	if !w.must("the peer's write", err) {
		return
	}
	c := w.start(persist.Options{})
	sync := func() bool {
		return c.step("sync", func(db *persist.DB) (err error) {
			peerDisk, err = withPeer(peerDisk, func(peer *persist.DB) error { return syncStores(db, peer) })
			return err
		})
	}
	if !sync() || !c.step("write", func(db *persist.DB) error { return ours.perform(background, db) }) {
		return
	}
	idle(time.Millisecond) // so that the peer's write is the later one, and wins
	peerDisk, err = withPeer(peerDisk, func(peer *persist.DB) error { return second.perform(background, peer) })
	if !w.must("the peer's write", err) {
		return
	}
	before, _ := slices.Concat(first, ours).apply(state{})
	after, _ := second.apply(before)
	thenDisk := peerDisk
	w.promise(promise{ofStore: func(db *persist.DB) error {
		s, err := readState(db, "s", "t")
		if err == nil && !maps.Equal(s, before) && !maps.Equal(s, after) {
			err = fmt.Errorf("a sync has left part of a batch: %v", s)
		}
		if err != nil {
			return err
		}
		_, err = withPeer(thenDisk, func(peer *persist.DB) error {
			if err := syncStores(db, peer); err != nil {
				return err
			}
			return errors.Join(holdsWithOneConflict(db, after), holdsWithOneConflict(peer, after))
		})
		return err
	}})
	if sync() {
		w.promise(promise{ofStore: func(db *persist.DB) error { return holdsWithOneConflict(db, after) }})
	}
	w.machine.Mend()
	sync()
}

func holdsWithOneConflict(db *persist.DB, want state) error {
	s, err := readState(db, "s", "t")
	conflicts, listErr := replica.New(db, nil).Conflicts(background)
	if err := errors.Join(err, listErr); err != nil {
		return err
	}
	if !maps.Equal(s, want) || len(conflicts) != 1 {
		return fmt.Errorf("after a sync the store holds %v with the conflicts %v, and not %v with one", s, conflicts, want)
	}
	loser, err := db.Get(background, conflicts[0].Loser.Class, conflicts[0].Loser.Key)
	if err == nil && labelIn(loser) != sized("ours", small) {
		err = fmt.Errorf("the loser is %v", labelIn(loser))
	}
	return err
}
