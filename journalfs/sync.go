package journalfs

import (
	"cmp"
	"context"
	"io"
	"math"
	"strings"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/peer"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/persist"
)

// ClassRole says what a class is to a journal.
type ClassRole int

// The roles of a class.
const (
	OrdinaryClass ClassRole = iota
	JournalClass            // it holds a journal
	StateClass              // it holds the state of a journal's projections
)

// RoleOf returns the role of a class. The keys of a journal's two classes depend on each other, so they must not
// be written or copied one by one.
func RoleOf(ctx context.Context, db *persist.DB, class string) (ClassRole, error) {
	role := JournalClass
	found, err := Exists(ctx, db, class)
	if owner, ok := strings.CutSuffix(class, segment.StateSuffix); ok && owner != "" && !found && err == nil {
		role = StateClass
		found, err = Exists(ctx, db, owner)
	}
	if err != nil || !found {
		return OrdinaryClass, err
	}
	return role, nil
}

// IsJournalFile reports whether storing a version would make [Exists] take its class, which has some retention, for
// a journal. It calls read only if that depends on the value.
func IsJournalFile(v persist.Version, r persist.Retention, read func() ([]byte, error)) (bool, error) {
	switch {
	case v.Key == segment.ManifestKey && !r.Permanent && v.Ext == codec.JSON:
		data, err := read()
		return segment.IsManifest(data), err
	case v.Key == segment.ManifestKey, strings.HasPrefix(v.Key, segment.CheckpointsFolder), strings.HasPrefix(v.Key, segment.PeersFolder):
		return r.Permanent, nil
	}
	return v.Ext == segment.LinesExt && segment.EntriesKey.MatchString(v.Key), nil
}

// Point is a short, opaque string that names a place in one journal. The empty Point is the beginning.
type Point = peer.Point

// Sent describes what [Journal.Send] wrote.
//
//	Entries   int64
//	Restarted bool // the point was stale, so it began at the beginning
//	Missed    bool // entries after the point were trimmed, and the peer may lack them
type Sent = peer.Sent

// Send writes the erasures and entries after a point, as a stream for another journal's [Journal.Merge]. If the
// point is stale, as after a restore, it starts from the beginning.
func (j *Journal) Send(ctx context.Context, w io.Writer, after Point) (Sent, error) {
	return j.SendThrough(ctx, w, after, math.MaxInt64)
}

// SendThrough is [Journal.Send] that leaves out the entries after a position.
func (j *Journal) SendThrough(ctx context.Context, w io.Writer, after Point, position int64) (Sent, error) {
	return j.peers.Send(ctx, w, after, position)
}

// LastPosition returns the position of the newest entry, or 0.
func (j *Journal) LastPosition(ctx context.Context) (int64, error) {
	v, err := j.store.Current(ctx)
	if err != nil {
		return 0, err
	}
	return v.Last(), nil
}

// MergeOptions configures [Journal.Merge]. The zero value is the default.
//
//	DryRun     bool // count what would happen, and write nothing to the store
//	OnConflict func(theirs Entry, c *ConflictError) error
//
// OnConflict is called for an entry whose key has another meaning here. If it fails, the merge ends, and the
// entry comes again with the next.
type MergeOptions = peer.MergeOptions

// MergeReport counts a merge's entries in the int64 fields New, Duplicate, Refused and Conflicts. The refused ones
// are an erased member's. Its field Erased counts what the peer's erasures changed here, and Point is what
// [Journal.Received] returns afterwards. Lacking (int64) is the size of the peer's [Gap].
type MergeReport = peer.MergeReport

// Merge reads a stream from the named peer's [Journal.Send] to its end. It applies the erasures, and adds the
// entries whose keys are new, at positions of its own. The rules in [Options] do not apply to them.
//
// The stream is validated and committed in parts. After [ErrBadStream] or any other failure, the earlier parts
// stay. An [ObserverError], [ErrStateKept] or [persist.ErrCopies] comes only after everything was merged.
func (j *Journal) Merge(ctx context.Context, peer string, r io.Reader, opts *MergeOptions) (MergeReport, error) {
	opts = cmp.Or(opts, &MergeOptions{})
	return j.peers.Merge(ctx, j.destination(opts.DryRun), peer, r, opts)
}

// Received returns the point of a peer's journal up to which this one has merged it. A peer's name is any 1 to 128
// bytes of UTF-8.
func (j *Journal) Received(ctx context.Context, peer string) (Point, error) {
	return j.peers.Received(ctx, peer)
}

// Acknowledge records that a peer has merged this journal up to a point. [Journal.Trim] keeps what follows it.
func (j *Journal) Acknowledge(ctx context.Context, peer string, p Point) error {
	return j.peers.Acknowledge(ctx, peer, p)
}

// ForgetPeer drops what the journal knows of a peer, so that [Journal.Trim] does not wait for it. Its [Gap]
// stays. An unknown name is [ErrNotFound].
func (j *Journal) ForgetPeer(ctx context.Context, peer string) error {
	return j.peers.Forget(ctx, peer)
}

// PeerStatus has the Name of a peer, and the Position (int64) through which it has read the journal.
type PeerStatus = peer.Progress

// Gap has the name of a Peer, and the number of Entries (int64) that it has trimmed and that this journal lacks.
// Entries that were erased or trimmed here count too. A merge updates it, as after an import of the peer's archives.
type Gap = peer.Gap

// GapError embeds the [Gap] whose entries an answer would need. It wraps [ErrTrimmed].
type GapError = peer.GapError

// Gaps returns the journal's gaps. While it has any, totals and the building of projections fail with a [GapError].
func (j *Journal) Gaps(ctx context.Context) ([]Gap, error) { return j.peers.Gaps(ctx) }

// ForgetGap accepts a peer's [Gap] for good. If there is none, that is [ErrNotFound].
func (j *Journal) ForgetGap(ctx context.Context, peer string) error {
	return j.peers.ForgetGap(ctx, peer)
}

// checkNoGap returns a [GapError] if an entry of a gap might match a filter.
func (j *Journal) checkNoGap(ctx context.Context, f Filter) error {
	q, err := entry.Compile(f)
	if err != nil {
		return err
	}
	return j.peers.CheckNoGap(ctx, q.Since)
}
