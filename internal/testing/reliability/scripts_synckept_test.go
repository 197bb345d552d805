package reliability

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/replica"
)

func init() {
	scripts["sync of removals by hand"] = syncingRemovals
	scripts["erasure that a copy blocks"] = blockedErasure
}

// syncingRemovals receives the removal of one file by hand, and then hears that the peer has lost the others too.
// After any crash the store has the first value, as a key or as a loser, and another sync gives it back.
func syncingRemovals(w *workload) {
	all := write{put("s/1", "one", small), put("s/2", "two", small), put("s/3", "three", small)}
	want, _ := all.apply(state{})
	peerDisk, c := simfs.New(ext4), w.start(persist.Options{})
	atPeer := func(work func(*persist.DB) error) (err error) {
		peerDisk, err = withPeer(peerDisk, work)
		return err
	}
	sync := func() bool {
		return c.step("sync", func(db *persist.DB) error {
			return atPeer(func(peer *persist.DB) error { return syncStores(db, peer) })
		})
	}
	if !w.must("the peer's write", atPeer(func(peer *persist.DB) error { return all.perform(background, peer) })) || !sync() {
		return
	}
	w.promise(promise{ofStore: func(db *persist.DB) error { return holdsOrKeeps(db, "s/1", want["s/1"]) }})
	remove := func(names ...string) bool {
		return w.must("the peer's removal", atPeer(func(peer *persist.DB) error { return removeFiles(peer, "s", names) }))
	}
	if !remove("1") || !sync() || !remove("2", "3") {
		return
	}
	emptied := peerDisk
	w.promise(promise{ofStore: func(db *persist.DB) error {
		_, err := withPeer(emptied, func(peer *persist.DB) error {
			if err := syncStores(db, peer); err != nil {
				return err
			}
			return errors.Join(holdsWithoutConflicts(db, want), holdsWithoutConflicts(peer, want))
		})
		return err
	}})
	if sync() {
		w.promise(promise{ofStore: func(db *persist.DB) error { return holdsWithoutConflicts(db, want) }})
	}
}

func removeFiles(db *persist.DB, class string, names []string) error {
	found, err := db.Fetch(background, class, names...)
	for _, o := range found {
		path := db.Path(o.Version)
		err = errors.Join(err, vfs.At(path).Remove(path), vfs.At(path).SyncDir(filepath.Dir(path)))
	}
	return err
}

func holdsOrKeeps(db *persist.DB, key id, want label) error {
	class, name := key.split()
	conflicts, err := replica.New(db, nil).Conflicts(background)
	if err != nil {
		return err
	}
	for _, c := range conflicts {
		if c.Class == class && c.Key == name {
			class, name = c.Loser.Class, c.Loser.Key
		}
	}
	o, err := db.Get(background, class, name)
	if err == nil && labelIn(o) != want {
		err = fmt.Errorf("%s has become %v", key, labelIn(o))
	}
	return err
}

func holdsWithoutConflicts(db *persist.DB, want state) error {
	s, err := readState(db, "s")
	conflicts, listErr := replica.New(db, nil).Conflicts(background)
	if err == nil && listErr == nil && (!maps.Equal(s, want) || len(conflicts) > 0) {
		return fmt.Errorf("the store holds %v with the conflicts %v, and not %v", s, conflicts, want)
	}
	return errors.Join(err, listErr)
}

// blockedErasure merges a peer's erasure while a person's file names the member. After any crash, the next
// merge reports that file, although the entries that named the member may have gone.
func blockedErasure(w *workload) {
	const class, member = "blocked", "user:zoe"
	in := func(db *persist.DB, work func(*journalfs.Journal) error) error {
		j, err := journalfs.Open(db, &journalfs.Options{Class: class})
		if err != nil {
			return err
		}
		return errors.Join(work(j), j.Close())
	}
	record := func(j *journalfs.Journal) error {
		_, err := j.Record(background, journalfs.Activity{Key: "k", Member: member, Verb: "points.won", Quantity: 1})
		return err
	}
	c := w.start(persist.Options{})
	if !c.step("record", func(db *persist.DB) error { return in(db, record) }) {
		return
	}
	var stream strings.Builder
	_, err := withPeer(simfs.New(ext4), func(peer *persist.DB) error {
		return in(peer, func(j *journalfs.Journal) error {
			_, eraseErr := j.Erase(background, member)
			_, sendErr := j.Send(background, &stream, "")
			return errors.Join(eraseErr, sendErr)
		})
	})
	if !w.must("the peer's erasure", err) {
		return
	}
	w.byHand(func(dir string) error {
		notes, fsys := filepath.Join(dir, "notes"), vfs.At(dir)
		return errors.Join(writeByHand(notes, "call "+member), fsys.SyncFile(notes), fsys.SyncDir(dir))
	})
	merge := func(db *persist.DB) error {
		return in(db, func(j *journalfs.Journal) error {
			_, err := j.Merge(background, "office", strings.NewReader(stream.String()), nil)
			if err == nil {
				return errors.New("the merge has not reported the copy")
			}
			return vfs.Ignore(err, persist.ErrCopies)
		})
	}
	w.promise(promise{ofStore: merge})
	c.step("merge", merge)
}
