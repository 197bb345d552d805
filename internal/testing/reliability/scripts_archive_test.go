package reliability

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
)

func stateAt(dir string) (state, error) {
	db, err := persist.Open(dir, &persist.Options{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	s, err := readState(db, "a")
	return s, errors.Join(err, db.Close())
}

// streamed restores an archive. The copy must be whole once that has returned, and until then
// either whole or not a store that holds anything.
func streamed(w *workload) {
	const folder = "restored/first"
	m, c := w.lane("a"), w.start(persist.Options{})
	c.write(m, put("a/k", "k1", small), put("a/d/big", "b1", large))
	then := m.clone()
	copyHolds := func(finished bool) promise {
		return promise{ofDisk: func(p *simfs.Process) error {
			s, err := stateAt(p.Path(folder))
			if !finished && (strings.Contains(fmt.Sprint(err), "did not finish") || errors.Is(err, fs.ErrNotExist)) {
				return nil
			} else if err == nil && (finished || len(s) > 0) {
				err = then.clone().saw(s, false)
			}
			return err
		}}
	}
	w.promise(copyHolds(false))
	if c.step("stream", func(db *persist.DB) error {
		var stream bytes.Buffer
		_, err := db.BackupTo(background, &stream, nil)
		if err == nil {
			_, err = persist.RestoreFrom(background, persist.BackupSource{Stream: &stream}, c.proc.Path(folder), nil)
		}
		return err
	}) {
		w.promise(copyHolds(true))
	}
	finish(c, m)
}

// restoringKeys takes a class back to a backup's state, all of it or none.
func restoringKeys(w *workload) {
	m, c := w.lane("a"), w.start(persist.Options{})
	then := write{put("a/k", "k1", small), put("a/d/big", "b1", large)}
	var stream bytes.Buffer
	if c.write(m, then...) && c.step("stream", func(db *persist.DB) error {
		_, err := db.BackupTo(background, &stream, nil)
		return err
	}) && c.write(m, put("a/k", "k2", small), del("a/d/big"), put("a/new", "n1", small)) {
		c.step("restore", func(db *persist.DB) error {
			failure, wrong := m.write(append(then, del("a/new")), func() error {
				_, err := db.RestoreKeys(background, persist.BackupSource{Stream: &stream}, "a", "", &persist.RestoreOptions{Delete: true})
				return err
			})
			w.must("restore", wrong)
			return failure
		})
	}
	finish(c, m)
}

// following takes a continuous backup through a base, increments, a kill, a merge and a pruning.
// A restore must give a whole batch, and none older than the last that was reported as archived.
func following(w *workload) {
	const folder = "backups/live"
	m := w.lane("a")
	var restores atomic.Int64
	holds := func(least label) promise {
		return promise{ofDisk: func(p *simfs.Process) error {
			dir := p.Path(fmt.Sprint("restored", restores.Add(1)))
			if _, err := persist.Restore(background, p.Path(folder), dir, nil); err != nil {
				return err
			}
			s, err := stateAt(dir)
			if err == nil && (s["a/k"] != s["a/d/k"] || s["a/k"] < least) {
				err = fmt.Errorf("the backup holds %v, and had reported %s", s, least)
			}
			return err
		}}
	}
	// follow writes a batch for each of some rounds of the backup, and waits for two more.
	follow := func(c *client, values ...string) {
		var written label
		write := func() {
			if len(values) > 0 && c.write(m, put("a/k", values[0], small), put("a/d/k", values[0], small)) {
				written = sized(values[0], small)
			}
			values = values[min(1, len(values)):]
		}
		rounds := len(values) + 2
		write()
		c.step("follow", func(db *persist.DB) error {
			ctx, stop := context.WithCancel(background)
			defer stop()
			return db.FollowBackup(ctx, c.proc.Path(folder), &persist.FollowOptions{Keep: time.Second, Report: func(_ time.Time, err error) {
				if w.may("round", err) {
					w.promise(holds(written))
				}
				write()
				rounds--
				if rounds == 0 {
					stop()
				}
			}})
		})
	}
	// The first follower dies when its first archive has a name that is not flushed yet.
	var doomed *client
	var named atomic.Bool
	doomed = w.start(persist.Options{NoGC: true}, func(call simfs.Call) error {
		if named.Load() {
			doomed.proc.Kill()
		}
		if call.Op == simfs.Rename && strings.Contains(call.Path, folder) {
			named.Store(true)
		}
		return nil
	})
	follow(doomed, "v1")
	doomed.kill()
	c := w.start(persist.Options{NoGC: true})
	follow(c)
	follow(c, "v2", "v3")
	finish(c, m)
}
