package mishaps

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// archives is what the person has in archives.
type archives struct {
	folders  int    // how many continuous backups have been given up
	followed *model // of the latest state of the present one, if that is known
	stream   []byte
	streamed *model
}

func (a *archives) folder() string { return fmt.Sprint("backups/live", a.folders) }

// archive writes a stream, or runs the continuous backup until it has caught up.
func (w *world) archive() {
	w.writer() // A continuous backup needs a log.
	p := w.anyProcess()
	if w.oneIn(4) {
		w.logf("%v: BackupTo", p)
		var stream bytes.Buffer
		if _, err := p.BackupTo(w.ctx, &stream, nil); w.readOK(err) {
			w.age(w.now())
			w.archives.stream, w.archives.streamed = stream.Bytes(), new(w.clone())
		}
		return
	}
	w.logf("%v: FollowBackup to %s", p, w.archives.folder())
	ctx, stop := context.WithCancel(w.ctx)
	defer stop()
	var reported error
	err := p.FollowBackup(ctx, p.os.Path(w.archives.folder()), &persist.FollowOptions{Keep: time.Second, Report: func(_ time.Time, err error) {
		reported = err
		stop()
	}})
	if reported != nil {
		err = reported
	}
	w.archives.followed = nil
	if w.copied && strings.Contains(fmt.Sprint(err), "another store") { // It may have been copied without its records.
		w.logf("  %v", err)
		w.archives.folders++
	} else if w.writeOK(err) {
		w.age(w.now())
		w.archives.followed = new(w.clone())
	}
}

// restoreArchive puts an archived state in the store's place. A stream that is cut off must be refused.
func (w *world) restoreArchive() {
	a := w.archives
	if a.followed == nil && a.streamed == nil {
		return
	}
	w.closeAll()
	from, then, dir := persist.BackupSource{Path: w.shell.Path(a.folder())}, a.followed, fmt.Sprint("data/restored", w.step)
	if a.followed == nil || a.streamed != nil && w.oneIn(3) {
		part := persist.BackupSource{Stream: bytes.NewReader(a.stream[:w.rng.IntN(len(a.stream))])}
		_, err := persist.RestoreFrom(w.ctx, part, w.shell.Path(dir), nil)
		w.require(errors.Is(err, persist.ErrDamaged), "got %v, want damage", err)
		from, then = persist.BackupSource{Stream: bytes.NewReader(a.stream)}, a.streamed
	}
	w.logf("RestoreFrom an archive, a stream: %t", from.Stream != nil)
	_, err := persist.RestoreFrom(w.ctx, from, w.shell.Path(dir), nil)
	w.must(err)
	w.replaceStore(dir)
	w.rollBack(then)
}
