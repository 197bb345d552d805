package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/valuetext"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/replica"
)

var everything = replica.Access{Read: replica.All(), Write: replica.All()}

// otherStore is the store at the far end of a sync.
type otherStore struct {
	host, path     string // host is "" for a directory
	ssh, program   string
	create, dryRun bool
	discreet       bool // nothing is logged
}

// remotePath matches [USER@]HOST:PATH. As for scp, a slash before the colon makes it a directory.
var remotePath = regexp.MustCompile(`(?s)^([^/:@]*@)?(?:\[([^/\]]+)\]|([^/:]+)):(.*)$`)

func (o *otherStore) parse(text string) error {
	o.path = text
	if m := remotePath.FindStringSubmatch(text); m != nil && filepath.VolumeName(text) == "" {
		o.host, o.path = m[1]+m[2]+m[3], strings.TrimPrefix(m[4], "~/")
	}
	switch {
	case o.path == "":
		return usagef("OTHER names no directory")
	case o.host != "" && strings.HasPrefix(o.path, "//"):
		return usagef("OTHER is a directory or [USER@]HOST:PATH, and no URL")
	case strings.HasPrefix(o.host, "-") || len(strings.Fields(o.ssh)) == 0:
		return usagef("%q with --ssh %q is no way to reach a host", o.host, o.ssh)
	}
	return nil
}

// check finds the mistakes in a directory's name before this store is made for it.
func (o *otherStore) check(a *app, mayMakeOwn bool) error {
	dir, err := a.storeDir()
	if err == nil {
		err = refuseBackup(dir)
	}
	if err != nil || o.host != "" {
		return err
	}
	if err := refuseBackup(o.path); err != nil {
		return err
	}
	ours, ourErr := os.Stat(dir)
	theirs, theirErr := os.Stat(o.path)
	switch {
	case ourErr == nil && theirErr == nil && os.SameFile(ours, theirs):
		return usagef("%s is this store itself", o.path)
	case mayMakeOwn && requireStore(o.path) != nil:
		return requireStore(dir) // or else there is nothing to sync
	}
	return nil
}

// refuseBackup keeps sync from writing its state into a backup, which could then not be verified any more.
func refuseBackup(dir string) error {
	if _, err := os.Lstat(filepath.Join(dir, disk.MetaFolder, disk.BackupList)); err != nil {
		return nil //nolint:nilerr // opening the store reports any other cause
	}
	return fmt.Errorf("%s is a backup, and a sync writes to both stores; restore it to a new directory, and sync with that", dir)
}

// withStore opens the directory. A dry run gets an empty store in place of one that it would make.
func (o *otherStore) withStore(a *app, work func(*persist.DB) error) error {
	exists, err := persist.IsStore(o.path)
	if err := cmp.Or(store.RefuseNearStore(o.path), refuseBackup(o.path), vfs.Ignore(err, fs.ErrNotExist)); err != nil {
		return err
	}
	dir := o.path
	if !exists {
		if err := o.checkNew(); err != nil {
			return err
		}
	}
	if !exists && o.dryRun {
		dir, err = os.MkdirTemp("", "fsjournal")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir) //nolint:errcheck // it holds no data
	}
	logger := slog.New(messageHandler{a})
	if o.discreet {
		logger = slog.New(slog.DiscardHandler)
	}
	db, err := persist.Open(dir, &persist.Options{ReadOnly: o.dryRun, NoGC: true, Logger: logger})
	if err != nil {
		return err
	}
	if !exists && !o.dryRun {
		a.message("made a new store in %s", o.path)
	}
	return cmp.Or(work(db), a.close(db))
}

// checkNew returns why no store may be made at the path.
func (o *otherStore) checkNew() error {
	entries, err := os.ReadDir(o.path)
	isOthers := func(e fs.DirEntry) bool { return !strings.HasPrefix(e.Name(), ".") && e.Name() != keys.LostAndFound }
	switch {
	case slices.ContainsFunc(entries, isOthers):
		return fmt.Errorf("%s has files and is no store; name a new directory in it", o.path)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if _, err := os.Stat(filepath.Dir(filepath.Clean(o.path))); err != nil {
		return fmt.Errorf("%s cannot be made; is its disk mounted? %w", o.path, err)
	}
	if !o.create {
		return fmt.Errorf("there is no store in %s; check the name and its disk, or send to a new store with --create", o.path)
	}
	return nil
}

// pipes is a connection of two streams.
type pipes struct {
	io.Reader
	io.Writer
	hangUp func()
}

func (p pipes) Close() error { //nolint:unparam // it is an io.Closer
	p.hangUp()
	return nil
}

// newPipes returns the two ends of a connection, as files that a child process can inherit.
func newPipes() (near pipes, farIn, farOut *os.File, err error) {
	farIn, nearOut, err := os.Pipe()
	if err != nil {
		return near, nil, nil, err
	}
	nearIn, farOut, err := os.Pipe()
	if err != nil {
		closeAll(farIn, nearOut)
		return near, nil, nil, err
	}
	return pipes{nearIn, nearOut, func() { closeAll(nearIn, nearOut) }}, farIn, farOut, nil
}

func closeAll(ends ...*os.File) {
	for _, end := range ends {
		_ = end.Close() // a pipe has nothing to lose
	}
}

// connected runs work with a connection to the store.
func (o *otherStore) connected(ctx context.Context, a *app, work func(io.ReadWriter) error) error {
	near, farIn, farOut, err := newPipes()
	if err != nil {
		return err
	}
	far := pipes{farIn, farOut, func() { closeAll(farIn, farOut) }}
	defer far.hangUp()
	defer near.hangUp()
	if o.host != "" {
		return o.overSSH(ctx, near, farIn, farOut, work)
	}
	var workErr error
	err = o.withStore(a, func(db *persist.DB) error {
		served := make(chan error, 1)
		go func() {
			_, err := replica.New(db, anySize).Serve(ctx, far, everything)
			far.hangUp()
			served <- err
		}()
		workErr = work(near)
		near.hangUp()
		// The store's own error has its kind, which the text that it has sent lacks.
		if err := <-served; workErr != nil && (errors.Is(err, persist.ErrDamaged) || vfs.IsFull(err)) {
			workErr = fmt.Errorf("the other store: %w", err)
		}
		return nil
	})
	if errors.Is(err, persist.ErrMustReopen) {
		err = fmt.Errorf("the other store: %v", err) //nolint:errorlint // --follow can open that one again
	}
	return cmp.Or(workErr, err)
}

func (o *otherStore) overSSH(ctx context.Context, near pipes, farIn, farOut *os.File, work func(io.ReadWriter) error) error {
	remote := o.program + " serve-sync --all --dir='" + strings.ReplaceAll(o.path, "'", `'\''`) + "'"
	if o.create {
		remote += " --create"
	}
	if o.dryRun {
		remote += " --dry-run"
	}
	// The other side may need a moment to close its store, also after Ctrl-C.
	running, kill := context.WithCancel(context.WithoutCancel(ctx))
	defer kill()
	words := strings.Fields(o.ssh)
	cmd := exec.CommandContext(running, words[0], append(words[1:], o.host, remote)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = farIn, farOut, remoteMessages{}
	cmd.WaitDelay = time.Second // a master that ssh leaves running may keep standard error open
	if err := cmd.Start(); err != nil {
		return err
	}
	closeAll(farIn, farOut)
	err := work(near)
	near.hangUp()
	if err != nil {
		defer time.AfterFunc(5*time.Second, kill).Stop()
	}
	if exitErr := vfs.Ignore(cmd.Wait(), exec.ErrWaitDelay); exitErr != nil && (err == nil || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.EPIPE)) {
		return fmt.Errorf("%s %s has ended: %w", words[0], o.host, exitErr)
	}
	return err
}

// remoteMessages passes on what another host prints, without what a terminal would act on.
type remoteMessages struct{}

func (remoteMessages) Write(p []byte) (int, error) {
	_, err := os.Stderr.WriteString(valuetext.Escape(strings.ReplaceAll(string(p), "\r\n", "\n"), "\n\t"))
	return len(p), err
}
