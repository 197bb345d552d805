package replica

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/collector"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/parallel"
	"github.com/fsjournal/fsjournal/internal/retry"
	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/persist"
)

const (
	// smallStore is the number of records up to which every session starts with a full scan.
	smallStore = 5000
	// Otherwise the pause between full scans is this multiple of the last one's duration,
	// and at least minScanPause.
	scanPauseFactor = 100
	minScanPause    = 2 * time.Second
	// timestampGrain is the coarsest that a file system's modification times are.
	timestampGrain = 2 * time.Second
	maxScans       = 20
)

// settleTime is how long removals by hand must have stopped before they count.
var settleTime = time.Second

var (
	errNeedsFullScan = errors.New("the log does not explain the files")
	errUnsettled     = errors.New("files are being removed or replaced by hand; sync again when that is over")
)

// A scan brings the records up to date with the local writes. A full scan looks at every
// key's file. Any other looks only at the keys that the log names.
type scan struct {
	*Replica
	ctx     context.Context
	full    bool
	classes *classes
	history *history
	keys    []*scannedKey // those that need a closer look
	steady  []steadyKey   // the rest, with gaps

	// Only a full scan has these.
	own    map[disk.Key]disk.Version // the live keys of sync's own classes
	notes  []disk.Key                // of purges
	purged map[syncnames.ID]bool     // what those name
}

// steadyKey is a key whose file is the one that its record describes.
type steadyKey struct {
	*record
	changeTime int64 // of the file
}

// scannedKey is a key that has a record or a file.
type scannedKey struct {
	record                  // a copy, which may be empty
	newest     disk.Version // no Ext if it has no file
	live       bool
	content    content // if it is live
	found      file    // if it is live
	changeTime int64   // if it is live, and its file was looked at

	verdict   verdict
	deadline  int64 // of an expiry
	movedTo   syncnames.Hash
	purged    bool      // since the last scan
	retracted bool      // see [sibling]
	resolved  []content // the losers whose copies are gone
}

type verdict uint8

const (
	unchanged verdict = iota
	touched           // the value is the same, and only the description of its file differs
	written
	deleted
	removedByHand  // the key is gone, and neither a delete nor an expiry explains that
	revertedByHand // an earlier version has become the newest
)

// refresh records the local writes. Call it within [Replica.locked].
func (r *Replica) refresh(ctx context.Context, full bool) error {
	// The versions that the scan finds must stay until it has read them.
	release, err := collector.Hold(ctx, r.store.Dir)
	if err != nil {
		return err
	}
	defer release() //nolint:errcheck // the lock ends even so
	full = full || !r.dryRun && time.Now().After(r.nextFullScan)
	byHand := 0
	for range maxScans {
		began := time.Now()
		if full || !r.scanned {
			r.store.Catalog.MarkAllStale()
		}
		if err := r.load(ctx); err != nil {
			return err
		}
		r.scans++
		s := &scan{Replica: r, ctx: ctx, full: full || !r.scanned, classes: r.classes(ctx)}
		err = r.store.WhileOpenCancelable(ctx, s.look)
		var u *update
		if err == nil {
			before := byHand
			u, byHand, err = s.judge()
			// Half of "rm -r" looks like the removal of some keys.
			if err == nil && byHand != before && byHand > 0 {
				err = cmp.Or(sleep(ctx, settleTime), errUnsettled)
			}
		}
		if err == nil {
			err = u.commit(ctx)
		}
		if err == nil {
			r.scanned, r.nameless = true, nil
			if s.full {
				r.nextFullScan = time.Now().Add(max(minScanPause, scanPauseFactor*time.Since(began)))
			}
			return nil
		}
		r.reader, full = nil, true
		if !errors.Is(err, errNeedsFullScan) && !errors.Is(err, errUnsettled) && !errors.Is(err, persist.ErrConflict) {
			break
		}
	}
	if errors.Is(err, errNeedsFullScan) {
		return errUnsettled
	}
	return err
}

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// look compares the keys with their records, as they were at one position of the log.
func (s *scan) look(ctx context.Context) error {
	newest, pos, err := s.position(ctx)
	if err != nil {
		return err
	}
	s.history, err = s.readHistory(ctx, pos, s.classes)
	if err != nil {
		return err
	}
	if !s.full {
		if s.history.needsFullScan {
			return errNeedsFullScan
		}
		for _, k := range s.history.keys {
			newest = append(newest, k.newest)
		}
	}
	newest, err = s.list(newest)
	if err == nil {
		err = s.readPurges()
	}
	if err == nil {
		err = s.examineAll(ctx, newest)
	}
	if err == nil {
		err = s.examineUnlisted()
	}
	if err != nil || s.dryRun {
		return err
	}
	return cmp.Or(s.makeFiles(ctx), s.flushEdits(ctx))
}

// makeFiles makes the deferred files that are about to be recorded. One that is newer than
// the saved state would pass for a file that a restore has put there.
func (s *scan) makeFiles(ctx context.Context) error {
	if !slices.ContainsFunc(s.keys, func(k *scannedKey) bool { return k.live && k.changeTime == 0 }) {
		return nil
	}
	if err := s.store.Log.MakeFiles(ctx); !s.store.Log.LacksRoom(err) {
		return err
	}
	return nil
}

// flushEdits makes the edits by hand durable before they are recorded. Otherwise a power cut could
// undo one, and that would pass for another edit.
func (s *scan) flushEdits(ctx context.Context) error {
	var edits disk.FlushSet
	for _, k := range s.keys {
		if k.live && k.verdict >= written && k.found.edited != 0 && !k.found.unreadable {
			edits.AddFile(k.newest)
		}
	}
	if edits.Empty() {
		return nil
	}
	busy := func(err error) bool { return errors.Is(err, wal.ErrTryLater) }
	return retry.While(ctx, busy, func() error { return s.store.Log.FlushFiles(ctx, &edits) })
}

// position returns the present position and, in a full scan, each key's newest version there.
func (s *scan) position(ctx context.Context) (newest []disk.Version, pos wal.Pos, err error) {
	if !s.full {
		pos, err = s.store.Log.Applied()
		return nil, pos, err
	}
	return s.newestVersions(ctx, len(s.records)+len(s.records)/16)
}

func (r *Replica) newestVersions(ctx context.Context, expected int) (newest []disk.Version, pos wal.Pos, err error) {
	newest = make([]disk.Version, 0, expected)
	feed := r.store.Catalog.Subscribe(catalog.Range{})
	defer feed.Close()
	err = feed.Snapshot(ctx, func(versions []disk.Version) { newest = append(newest, versions[len(versions)-1]) })
	return newest, feed.Pos, err
}

// list returns the versions to examine: those of plain classes, and one without a file for each
// other key that the log names.
func (s *scan) list(newest []disk.Version) (plain []disk.Version, err error) {
	if s.full {
		for _, v := range newest {
			if h := s.history.keys[v.Key]; h != nil {
				h.listed = true
			}
		}
		for key, h := range s.history.keys {
			if !h.listed { // GC has left no file of it
				newest = append(newest, disk.Version{Key: key})
			}
		}
	}
	plain, s.own = newest[:0], map[disk.Key]disk.Version{}
	for _, v := range newest {
		switch kind, err := s.classes.kindOf(v.Class); {
		case err != nil:
			return nil, err
		case kind == plainClass:
			plain = append(plain, v)
		case kind == ownClass && v.Live():
			s.own[v.Key] = v
		}
	}
	return plain, nil
}

// examineAll pairs the versions with their records, and gives those their names. It copies only the
// records that may change, since most do not.
func (s *scan) examineAll(ctx context.Context, newest []disk.Version) error {
	s.keys, s.steady = make([]*scannedKey, len(newest)), make([]steadyKey, len(newest))
	err := parallel.For(len(newest), parallel.Cores(), func(i int) error {
		k := scannedKey{newest: newest[i]}
		k.id = syncnames.Of(k.newest.Class, k.newest.Name)
		rec := s.records[k.id]
		if rec != nil {
			if rec.name == "" && rec.hasValues() {
				rec.name = k.newest.Name
			}
			rec.listedBy = s.scans
			k.record = *rec
		}
		k.name = k.newest.Name
		err := cmp.Or(ctx.Err(), s.examine(&k))
		if k.verdict != unchanged || len(k.siblings) > 1 || s.purged[k.id] {
			s.keys[i] = new(k)
		} else if k.live {
			s.steady[i] = steadyKey{rec, k.changeTime}
		}
		return err
	})
	s.keys = slices.DeleteFunc(s.keys, func(k *scannedKey) bool { return k == nil })
	return err
}

// examineUnlisted adds the records with values of which neither a file nor a change is left.
func (s *scan) examineUnlisted() error {
	if !s.full {
		nameless := func(id syncnames.ID) bool {
			rec := s.recordOf(id)
			return rec.name == "" && rec.hasValues()
		}
		if slices.ContainsFunc(s.nameless, nameless) {
			return errNeedsFullScan
		}
		return nil
	}
	for id, rec := range s.records {
		if rec.listedBy == s.scans || !rec.hasValues() {
			continue
		}
		kind, err := s.classes.kindOf(id.Class())
		if err == nil && kind == plainClass {
			k := &scannedKey{record: *rec}
			s.keys, err = append(s.keys, k), s.explainAbsence(k, new(keyHistory))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// examine gives a key its verdict. It reads the key's file if that may have changed.
func (s *scan) examine(k *scannedKey) (err error) {
	h := cmp.Or(s.history.keys[k.newest.Key], &keyHistory{})
	k.live, err = s.store.Live(k.newest)
	if err != nil {
		return err
	} else if !k.live {
		return s.explainAbsence(k, h)
	}
	old := k.winner()
	sameVersion := old.live() && k.newest == k.version()
	k.content, k.found = old.content, k.file
	if sameVersion && h.bySync && !s.full {
		return nil
	}
	info, err := s.store.Catalog.Stat(k.newest)
	k.changeTime = info.ChangeTime
	if err == nil && sameVersion && !k.file.unsure && !k.file.unreadable && k.newest.EditedAt(info) == k.file.edited && info.Size == old.size {
		return nil
	}
	k.found = file{time: k.newest.Time, ttl: k.newest.TTL, edited: k.newest.EditedAt(info)}
	k.found.unsure = k.found.edited != 0 && time.Since(time.Unix(0, k.found.edited)).Abs() < timestampGrain
	if err == nil {
		k.content, err = s.hash(k.newest)
	}
	_, malformed := errors.AsType[*codec.MalformedError](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errNeedsFullScan
	case err != nil && !malformed && !errors.Is(err, persist.ErrDamaged) && !errors.Is(err, fs.ErrPermission):
		return err
	case err != nil && sameVersion && (!malformed || k.file.unreadable && k.found.edited == k.file.edited): // whoever asks for the value hears of the error
		k.content, k.found = old.content, k.file
		return nil
	case err != nil:
		k.content, k.found.unreadable = content{size: info.Size, ext: k.newest.Ext}, true
		copy(k.content.hash[:], rand.Text())
	}
	switch {
	case k.content == old.content && k.newest.Time <= k.file.time && k.newest.TTL == k.file.ttl:
		if k.found != k.file {
			k.verdict = touched
		}
	case old.live() && k.newest.Time < k.file.time && h.written != k.newest:
		k.verdict = revertedByHand
	default:
		k.verdict = written
	}
	return nil
}

// hash fails for a value that is not valid in the format that its extension names.
func (s *scan) hash(v disk.Version) (content, error) {
	source, err := s.store.Catalog.Open(v)
	if err != nil {
		return content{}, err
	}
	defer source.Close() //nolint:errcheck // it was only read
	info, err := source.Stat()
	if err != nil {
		return content{}, err
	}
	if codec.Structured(v.Ext) && info.Size <= codec.MaxValidated {
		data, err := vfs.ReadSized(source, info.Size)
		if err != nil {
			return content{}, err
		}
		sum := sha256.Sum256(data)
		return content{[16]byte(sum[:]), int64(len(data)), v.Ext}, codec.Validate(v.Ext, data)
	}
	h := sha256.New()
	size, err := io.CopyBuffer(h, io.NewSectionReader(source, 0, info.Size), make([]byte, min(info.Size+1, 256<<10)))
	return content{[16]byte(h.Sum(nil)), size, v.Ext}, err
}

// explainAbsence gives a key that has no value its verdict.
func (s *scan) explainAbsence(k *scannedKey, h *keyHistory) error {
	if !k.winner().live() {
		return nil
	}
	policy, err := s.store.Settings.Of(k.id.Class())
	if err != nil {
		return err
	}
	now, recorded := s.store.Now(), k.version()
	deadline := policy.Deadline(recorded, now)
	later := func(v disk.Version) bool { return v.Ext != "" && v.Time > recorded.Time }
	// After a restore, the log may be older than the state.
	rewritten := h.written.Ext != "" && h.written != recorded && (!s.history.diverged || later(h.written))
	switch {
	case rewritten && (h.expired || !policy.Live(h.written, s.store.Now)), later(k.newest) && k.newest.Live():
		k.verdict = deleted // or overwritten with a value that has expired
	case deadline <= now || h.expired:
		k.verdict, k.deadline = deleted, deadline
		if !policy.Expires() && recorded.TTL == 0 {
			k.deadline = now
		}
	case later(k.newest):
		k.verdict = deleted
	default:
		k.verdict = removedByHand
	}
	k.movedTo, err = s.newNameOf(k.newest)
	return err
}
