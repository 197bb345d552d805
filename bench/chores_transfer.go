package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/bench/internal/kv"
	"github.com/fsjournal/fsjournal/persist"
)

// transfer is a chore on a whole directory, which the API and the command can both do.
type transfer struct {
	name, about string
	source      func(keyset) *harness.Fixture
	api         func(ctx context.Context, from, to string) error
	command     func(from, to string) (store string, args []string)
	// check fails unless the new directory holds the keys. It is nil if there is none.
	check func(k keyset, dir string) error
}

var transfers = []transfer{{
	"import", "import a tree of %s files", plainFiles,
	func(ctx context.Context, from, to string) error {
		return withDB(to, func(db *persist.DB) error { return errorOf(db.Import(ctx, kv.Class, from, nil)) })
	},
	func(from, to string) (string, []string) { return to, []string{"import", kv.Class, from} },
	storeHolds,
}, {
	"export", "export %s keys as files", storeOf,
	func(ctx context.Context, from, to string) error {
		return withDB(from, func(db *persist.DB) error { return errorOf(db.Export(ctx, persist.Query{Class: kv.Class}, to, nil)) })
	},
	func(from, to string) (string, []string) { return from, []string{"export", kv.Class, to} },
	filesHold,
}, {
	"backup", "back up %s keys", storeOf,
	func(ctx context.Context, from, to string) error {
		return withDB(from, func(db *persist.DB) error { return errorOf(db.Backup(ctx, to, nil)) })
	},
	func(from, to string) (string, []string) { return from, []string{"backup", to} },
	storeHolds,
}, {
	"restore", "restore %s keys", backupOf,
	func(ctx context.Context, from, to string) error { return errorOf(persist.Restore(ctx, from, to, nil)) },
	func(from, to string) (string, []string) { return to, []string{"restore", from} },
	storeHolds,
}, {
	"check", "check %s keys", storeOf,
	func(ctx context.Context, from, _ string) error {
		findings, err := persist.Check(ctx, from, nil)
		return errors.Join(err, expect("findings", len(findings), 0))
	},
	func(from, _ string) (string, []string) { return from, []string{"check"} },
	nil,
}}

func errorOf[T any](_ T, err error) error { return err }

func (j transfer) throughAPI() chore {
	return chore{j.name, j.about, j.timing(func(t *harness.Trial, from, to string) error { return j.api(t.Ctx, from, to) })}
}

func (j transfer) throughCommand() chore {
	return byCommand(chore{j.name, j.about, j.timing(func(t *harness.Trial, from, to string) error {
		store, args := j.command(from, to)
		return errorOf(fsjournal(t, store, args...))
	})})
}

func (j transfer) timing(work func(t *harness.Trial, from, to string) error) func(int) harness.Contestant {
	return func(n int) harness.Contestant {
		k := nested(n, usualValue)
		source := j.source(k)
		return harness.Contestant{Fixture: source, Run: func(t *harness.Trial) error {
			if err := t.Time(t.Once(n, func() error { return work(t, t.Path(source), t.Dir) })); err != nil || j.check == nil {
				return err
			}
			return j.check(k, t.Dir)
		}}
	}
}

func storeOf(k keyset) *harness.Fixture {
	k.name += "-unchanged" // the growth rows add keys to theirs
	return k.fixture(kv.FSJournal)
}

func backupOf(k keyset) *harness.Fixture {
	return &harness.Fixture{Name: "backup-" + k.name, From: storeOf(k), Build: func(t *harness.Trial) error {
		return withDB(t.Path(storeOf(k)), func(db *persist.DB) error { return errorOf(db.Backup(t.Ctx, t.Dir, nil)) })
	}}
}

func plainFiles(k keyset) *harness.Fixture {
	return &harness.Fixture{Name: "files-" + k.name, Build: func(t *harness.Trial) error {
		return harness.Parallel(k.n, 1, func(i int) error {
			path := filepath.Join(t.Dir, k.key(i))
			return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, k.value(i), 0o600))
		})
	}}
}

func storeHolds(k keyset, dir string) error {
	return withStore(kv.FSJournal, dir, k.options(), func(s kv.Store) error { return verify(s.Get, k.sample(audited)) })
}

func filesHold(k keyset, dir string) error {
	return verify(func(key string) ([]byte, error) { return os.ReadFile(filepath.Join(dir, key)) }, k.sample(audited))
}
