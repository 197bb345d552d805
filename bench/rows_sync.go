package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/bench/internal/kv"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/replica"
)

// syncer is a program that brings one directory up to date with another, durably if it can.
type syncer struct {
	name  string
	fill  func(k keyset, dir string) error
	write func(k keyset, dir string, pairs []kv.Pair) error
	sync  func(t *harness.Trial, from, to string) error
	check func(k keyset, dir string, pairs []kv.Pair) error
}

func fileSyncer(name string, args func(from, to string) []string) syncer {
	write := func(_ keyset, dir string, pairs []kv.Pair) error {
		for _, p := range pairs {
			path := filepath.Join(dir, p.Key)
			if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
				return err
			}
			if err := os.WriteFile(path, p.Value, 0o600); err != nil {
				return err
			}
		}
		return nil
	}
	return syncer{
		name: name, write: write,
		fill: func(k keyset, dir string) error { return write(k, dir, k.pairs(0, k.n)) },
		sync: func(t *harness.Trial, from, to string) error {
			cmd := exec.Command(name, args(from, to)...)
			cmd.Env = append(os.Environ(), "UNISON="+filepath.Join(t.Dir, "archives"))
			if out, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w: %s", name, err, out)
			}
			t.CountMemory(cmd.ProcessState)
			return nil
		},
		check: func(_ keyset, dir string, pairs []kv.Pair) error {
			return verify(func(key string) ([]byte, error) { return os.ReadFile(filepath.Join(dir, key)) }, pairs)
		},
	}
}

var storeSyncer = syncer{
	name: harness.Subject,
	fill: func(k keyset, dir string) error { return k.load(kv.FSJournal, dir) },
	write: func(k keyset, dir string, pairs []kv.Pair) error {
		return withStore(kv.FSJournal, dir, k.options(), func(s kv.Store) error {
			return harness.Parallel(len(pairs), 1, func(i int) error { return s.Put(pairs[i].Key, pairs[i].Value) })
		})
	},
	sync: func(t *harness.Trial, from, to string) error { return errorOf(fsjournal(t, from, "sync", to)) },
	check: func(k keyset, dir string, pairs []kv.Pair) error {
		return withStore(kv.FSJournal, dir, k.options(), func(s kv.Store) error { return verify(s.Get, pairs) })
	},
}

// installedSyncers returns the peers that this machine has.
func installedSyncers() []syncer {
	return slices.DeleteFunc([]syncer{
		// Without the window, rsync would miss a change in the second of the last write.
		fileSyncer("rsync", func(from, to string) []string {
			return []string{"-a", "--delete", "--fsync", "--modify-window=-1", from + "/", to}
		}),
		fileSyncer("unison", func(from, to string) []string { return []string{from, to, "-batch", "-silent"} }),
	}, func(s syncer) bool {
		_, err := exec.LookPath(s.name)
		return err != nil
	})
}

// contestant times the first sync of some keys or, if there are changes, the one after those.
func (s syncer) contestant(k keyset, changes int) harness.Contestant {
	return harness.Contestant{Name: s.name, Fixture: command(nil), Run: func(t *harness.Trial) error {
		from, to := filepath.Join(t.Dir, "from"), filepath.Join(t.Dir, "to")
		sync := func() error { return s.sync(t, from, to) }
		want, moved := k.sample(audited), k.n
		steps := []func() error{func() error { return s.fill(k, from) }}
		if changes > 0 {
			want, moved = k.changed(changes), changes
			steps = append(steps, sync, func() error { return s.write(k, from, want) })
		}
		steps = append(steps,
			exec.Command("sync", "-f", t.Dir).Run,
			func() error {
				t.Sample.PeakMemory = 0
				return t.Time(t.Once(moved, sync))
			},
			func() error { return s.check(k, to, want) })
		for _, step := range steps {
			if err := step(); err != nil {
				return err
			}
		}
		return nil
	}}
}

// changed returns new values for some of the keys.
func (k keyset) changed(n int) []kv.Pair {
	pairs := k.sample(n)
	for i := range pairs {
		pairs[i].Value = k.value(k.n + i)
	}
	return pairs
}

// countingConn counts the bytes in both directions.
type countingConn struct {
	net.Conn
	bytes atomic.Int64
}

func (c *countingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.bytes.Add(int64(n))
	return n, err
}

func (c *countingConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.bytes.Add(int64(n))
	return n, err
}

// syncReplicas returns the bytes that have crossed the connection.
func syncReplicas(ctx context.Context, from, to *replica.Replica) (int64, error) {
	near, far := net.Pipe()
	served := make(chan error, 1)
	go func() {
		_, err := to.Serve(ctx, far, replica.Access{Read: replica.All(), Write: replica.All()})
		served <- errors.Join(err, far.Close())
	}()
	conn := &countingConn{Conn: near}
	_, err := from.Sync(ctx, conn, nil)
	return conn.bytes.Load(), errors.Join(err, near.Close(), <-served)
}

// openReplicas times a sync of some changes between two stores that have stayed open since their first.
func openReplicas(k keyset, changes int) harness.Contestant {
	return harness.Contestant{Name: harness.Subject, Run: func(t *harness.Trial) error {
		fromDir, toDir, want := filepath.Join(t.Dir, "from"), filepath.Join(t.Dir, "to"), k.changed(changes)
		if err := storeSyncer.fill(k, fromDir); err != nil {
			return err
		}
		err := withDB(fromDir, func(from *persist.DB) error {
			return withDB(toDir, func(to *persist.DB) error {
				near, far := replica.New(from, nil), replica.New(to, nil)
				sync := func() (err error) {
					t.Sample.Sent, err = syncReplicas(t.Ctx, near, far)
					return err
				}
				err := sync()
				for i := 0; i < len(want) && err == nil; i++ {
					_, err = from.Store(t.Ctx, kv.Class, want[i].Key, want[i].Value)
				}
				if err := errors.Join(err, to.Checkpoint(t.Ctx), exec.Command("sync", "-f", t.Dir).Run()); err != nil {
					return err
				}
				return t.Time(t.Once(changes, sync))
			})
		})
		if err != nil {
			return err
		}
		t.Sample.PeakMemory = 0 // it would be that of filling the store
		return storeSyncer.check(k, toDir, want)
	}}
}

func (s scale) syncRows() []harness.Row {
	k, changes := nested(s.hot, usualValue), min(100, s.hot/10)
	among := long(changes) + " changes among " + long(k.n) + " keys"
	memory := harness.AtMost("peak memory", harness.PeakMemory, 100e6)
	first := harness.Row{
		Name: "sync-first", About: "the command syncs " + long(k.n) + " keys to a new directory",
		Contestants: []harness.Contestant{storeSyncer.contestant(k, 0)}, Targets: []harness.Target{memory},
	}
	open := harness.Row{
		Name: "sync-changes", About: "open replicas sync " + among,
		Contestants: []harness.Contestant{openReplicas(k, changes)},
		Targets:     []harness.Target{harness.AtMost("bytes sent", harness.SentBytes, float64(2*changes*k.valueSize))},
	}
	once := harness.Row{
		Name: "sync-changes-cmd", About: "the command syncs " + among,
		Contestants: []harness.Contestant{storeSyncer.contestant(k, changes)}, Targets: []harness.Target{memory},
	}
	for _, program := range installedSyncers() {
		first.Contestants = append(first.Contestants, program.contestant(k, 0))
		if program.name == "rsync" {
			first.Targets = append(first.Targets, harness.Faster(1, program.name))
		}
		for _, row := range []*harness.Row{&open, &once} {
			row.Contestants = append(row.Contestants, program.contestant(k, changes))
			row.Targets = append(row.Targets, harness.Faster(10, program.name))
		}
	}
	return []harness.Row{first, open, once}
}
