package scenario

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

var roles = map[string]crashtest.Role{"count": role(count), "pay": role(pay), "follow": follow, "consume": role(consume)}

func TestMain(m *testing.M) {
	crashtest.PlayRole(roles)
	m.Run()
}

// role is work on the store in the first argument, with default options. It is
// given a context that outlasts the call to stop, so that it ends between writes.
func role(work func(stop context.Context, db *persist.DB, j *journalfs.Journal, args []string) error) crashtest.Role {
	return func(stop context.Context, args []string) error {
		db, err := persist.Open(args[0], nil)
		if err != nil {
			return err
		}
		j, err := journalfs.Open(db, nil)
		if err != nil {
			return errors.Join(err, db.Close())
		}
		crashtest.Ready()
		return errors.Join(work(stop, db, j, args[1:]), j.Close(), db.Close())
	}
}

func open(t *testing.T, dir string, opts *persist.Options) (*persist.DB, *journalfs.Journal) {
	t.Helper()
	db, err := persist.Open(dir, opts)
	require.NoError(t, err)
	j, err := journalfs.Open(db, nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, errors.Join(j.Close(), db.Close())) })
	return db, j
}

// four starts four processes in a role, and returns a function that ends them.
func four(t *testing.T, role string, args ...string) (stop func()) {
	t.Helper()
	var children []*crashtest.Child
	for range 4 {
		child, err := crashtest.Spawn(role, args...)
		require.NoError(t, err)
		children = append(children, child)
	}
	for _, child := range children {
		require.NoError(t, child.AwaitReady())
	}
	return func() {
		for _, child := range children {
			require.NoError(t, child.Stop())
		}
	}
}

func number(o persist.Object) (n int64, err error) {
	if o.Exists() {
		err = o.Decode(&n)
	}
	return n, err
}
