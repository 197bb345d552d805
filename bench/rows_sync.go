package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/bench/internal/kv"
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
			want, moved = k.sample(changes), changes
			for i := range want {
				want[i].Value = k.value(k.n + i)
			}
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

func (s scale) syncRows() []harness.Row {
	k, changes := nested(s.hot, usualValue), min(100, s.hot/10)
	first := harness.Row{Name: "sync-first", About: "the command syncs " + long(k.n) + " keys to a new directory"}
	next := harness.Row{Name: "sync-changes", About: "the command syncs " + long(changes) + " changes among " + long(k.n) + " keys"}
	for _, program := range append([]syncer{storeSyncer}, installedSyncers()...) {
		first.Contestants = append(first.Contestants, program.contestant(k, 0))
		next.Contestants = append(next.Contestants, program.contestant(k, changes))
		if program.name == "rsync" {
			first.Targets = append(first.Targets, harness.Faster(1, program.name))
		}
		if program.name != harness.Subject {
			next.Targets = append(next.Targets, harness.Faster(10, program.name))
		}
	}
	return []harness.Row{first, next}
}
