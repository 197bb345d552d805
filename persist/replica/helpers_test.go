package replica_test

import (
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/replica"
)

// box is a store and its replica. Its methods must succeed, and name keys as "CLASS/KEY".
type box struct {
	*persist.DB
	*replica.Replica
	t    testing.TB
	dir  string
	fs   vfs.FS
	opts replica.Options
	skew atomic.Int64 // of its clock

	disk *simfs.Disk // nil on the real file system
	proc *simfs.Process
}

func newBox(t testing.TB) *box { return boxAt(t, filepath.Join(t.TempDir(), "store")) }

func boxAt(t testing.TB, dir string) *box {
	b := &box{t: t, dir: dir, fs: vfs.At(dir)}
	b.open()
	t.Cleanup(b.close)
	return b
}

func simulatedBox(t testing.TB, disk *simfs.Disk) *box {
	b := &box{t: t, disk: disk}
	b.open()
	t.Cleanup(b.close)
	return b
}

func (b *box) open() {
	b.t.Helper()
	if b.disk != nil {
		b.proc = b.disk.Start(nil)
		b.dir = b.proc.Path("store")
		b.fs = vfs.At(b.dir)
	}
	var err error
	clock := func() time.Time { return time.Now().Add(time.Duration(b.skew.Load())) }
	b.DB, err = persist.Open(b.dir, &persist.Options{NoGC: true, Clock: clock, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(b.t, err)
	b.Replica = replica.New(b.DB, &b.opts)
}

func (b *box) close() {
	_ = b.Close() // its process may have been killed
	if b.proc != nil {
		b.proc.Exit()
	}
}

// offline closes the store while a person works on its files.
func (b *box) offline(work func()) {
	b.t.Helper()
	b.ok(b.Close())
	work()
	b.close()
	b.open()
}

func (b *box) ok(err error) {
	b.t.Helper()
	require.NoError(b.t, err)
}

func split(name string) (class, key string) {
	class, key, _ = strings.Cut(name, "/")
	return class, key
}

func (b *box) put(name string, value any, opts ...persist.WriteOption) persist.Version {
	b.t.Helper()
	class, key := split(name)
	v, err := b.Store(b.t.Context(), class, key, value, opts...)
	b.ok(err)
	return v
}

// putAll stores the same value under some keys, in one batch.
func (b *box) putAll(value string, names ...string) {
	b.t.Helper()
	var batch persist.Batch
	for _, name := range names {
		class, key := split(name)
		batch.Store(class, key, value)
	}
	_, err := b.Commit(b.t.Context(), &batch)
	b.ok(err)
}

func (b *box) del(name string, opts ...persist.WriteOption) {
	b.t.Helper()
	class, key := split(name)
	_, err := b.Delete(b.t.Context(), class, key, opts...)
	b.ok(err)
}

func (b *box) gc() {
	b.t.Helper()
	b.ok(b.Checkpoint(b.t.Context()))
	_, err := b.GC(b.t.Context())
	b.ok(err)
}

func (b *box) object(name string) persist.Object {
	b.t.Helper()
	class, key := split(name)
	found, err := b.FetchLatest(b.t.Context(), class, key)
	b.ok(err)
	return found[0]
}

// get returns "" for an absent key.
func (b *box) get(name string) string { return b.object(name).String() }

func (b *box) path(name string) string { return b.Path(b.object(name).Version) }

// values returns every key outside sync's own classes.
func (b *box) values() map[string]string {
	b.t.Helper()
	values := map[string]string{}
	classes, err := b.Classes(b.t.Context())
	b.ok(err)
	for _, class := range classes {
		if strings.HasPrefix(class, "fsjournal.") {
			continue
		}
		objects, err := b.FetchPrefix(b.t.Context(), class, "")
		b.ok(err)
		for _, o := range objects {
			values[class+"/"+o.Key] = o.String()
		}
	}
	return values
}

// conflicts leaves out the values that are kept after a removal by hand.
func (b *box) conflicts() []replica.Conflict {
	b.t.Helper()
	all, err := b.Conflicts(b.t.Context())
	b.ok(err)
	return slices.DeleteFunc(all, func(c replica.Conflict) bool { return c.Removed })
}

func (b *box) loser(c replica.Conflict) string { return b.get(c.Loser.Class + "/" + c.Loser.Key) }

// losers returns each conflict as "CLASS/KEY=VALUE".
func (b *box) losers() (losers []string) {
	b.t.Helper()
	for _, c := range b.conflicts() {
		losers = append(losers, c.Class+"/"+c.Key+"="+b.loser(c))
	}
	return losers
}

// removeAll is "rm -r".
func (b *box) removeAll(path string) {
	b.t.Helper()
	kinds := map[string]vfs.Kind{}
	err := b.fs.List(path, func(name string, kind vfs.Kind) { kinds[strings.Clone(name)] = kind })
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	b.ok(err)
	for name, kind := range kinds {
		if kind == vfs.Dir {
			b.removeAll(filepath.Join(path, name))
		} else {
			b.ok(b.fs.Remove(filepath.Join(path, name)))
		}
	}
	b.ok(errors.Join(b.fs.RemoveDir(path), b.fs.SyncDir(filepath.Dir(path))))
}

// edit rewrites a value's file in place, as an editor does a little later.
func (b *box) edit(name, value string) {
	b.t.Helper()
	b.ok(b.Checkpoint(b.t.Context()))
	f, err := b.fs.OpenRW(b.path(name))
	b.ok(err)
	info, err := f.Stat()
	b.ok(err)
	_, err = f.WriteAt([]byte(value), 0)
	b.ok(errors.Join(err, f.Truncate(int64(len(value))), f.SetModTime(time.Unix(0, info.ModTime).Add(3*time.Second+1)), f.Sync(), f.Close()))
}

var everything = replica.Access{Read: replica.All(), Write: replica.All()}

// link is the calling end of a connection. It counts bytes, and breaks after a number of them.
type link struct {
	net.Conn
	limit int64 // 0 for none
	moved atomic.Int64
}

func (l *link) transfer(call func([]byte) (int, error), p []byte) (int, error) {
	cut := l.limit > 0 && l.moved.Load()+int64(len(p)) >= l.limit
	if cut {
		p = p[:l.limit-l.moved.Load()]
	}
	n, err := call(p)
	if l.moved.Add(int64(n)) == l.limit && cut {
		return n, errors.Join(io.ErrClosedPipe, l.Close())
	}
	return n, err
}

func (l *link) Read(p []byte) (int, error)  { return l.transfer(l.Conn.Read, p) }
func (l *link) Write(p []byte) (int, error) { return l.transfer(l.Conn.Write, p) }

// serving has a box serve the other end of a link, until wait is called.
func (b *box) serving(l *link, access replica.Access) (wait func() error) {
	near, far := net.Pipe()
	l.Conn = near
	served := make(chan error, 1)
	go func() {
		_, err := b.Serve(b.t.Context(), far, access)
		served <- errors.Join(err, far.Close())
	}()
	return func() error { return errors.Join(near.Close(), <-served) }
}

func (b *box) trySync(other *box, plan *replica.Plan, access replica.Access, l *link) (replica.Report, error) {
	wait := other.serving(l, access)
	report, err := b.Sync(b.t.Context(), l, plan)
	if served := wait(); err == nil && l.limit == 0 {
		err = served
	}
	return report, err
}

func (b *box) syncWith(other *box, plan *replica.Plan) replica.Report {
	b.t.Helper()
	report, err := b.trySync(other, plan, everything, new(link))
	b.ok(err)
	return report
}

func (b *box) sync(other *box) replica.Report {
	b.t.Helper()
	return b.syncWith(other, nil)
}

func push(ranges ...string) *replica.Plan { return &replica.Plan{Push: replica.Only(ranges...)} }
func pull(ranges ...string) *replica.Plan { return &replica.Plan{Pull: replica.Only(ranges...)} }

// meet syncs boxes with the first, until they must agree.
func meet(boxes ...*box) {
	boxes[0].t.Helper()
	for _, b := range boxes[1:] {
		b.sync(boxes[0])
	}
	for _, b := range boxes[1 : len(boxes)-1] {
		b.sync(boxes[0])
	}
}
