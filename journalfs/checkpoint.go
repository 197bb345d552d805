package journalfs

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// checkpoint is all that the store knows of a projection, besides its state.
type checkpoint struct {
	Name string `json:"name"`
	progress
	UpdatedAt time.Time `json:"updated_at"`
	Stored    bool      `json:"stored,omitempty"`    // it keeps state in the store
	Dropped   bool      `json:"dropped,omitempty"`   // an erasure removed that state
	Leftovers bool      `json:"leftovers,omitempty"` // other generations may remain
	Unused    bool      `json:"unused,omitempty"`    // Apply has never been called
	Rebuild   *rebuild  `json:"rebuild,omitempty"`

	exists  bool
	written time.Time // the time of its version
}

// progress describes one generation of a projection's state.
type progress struct {
	Position   int64 `json:"position"`
	Generation int64 `json:"generation"`
	Erasures   int64 `json:"erasures"` // the journal's count when it was begun
	definition
	Checksum uint64 `json:"checksum,omitempty,string"` // of the entries up to Position; zero if not known
	Declared bool   `json:"declared,omitempty"`        // set by SetCheckpoint, so any definition fits
	Outdated bool   `json:"outdated,omitempty"`        // it went on although its filter or entries had changed
}

type rebuild struct {
	progress
	Since time.Time `json:"since,omitzero"`
	Reset bool      `json:"reset"` // Reset has finished
}

// building returns the generation that entries are applied to.
func (c *checkpoint) building() *progress {
	if c.Rebuild != nil {
		return &c.Rebuild.progress
	}
	return &c.progress
}

func (j *Journal) readCheckpoint(ctx context.Context, name string) (checkpoint, error) {
	var c checkpoint
	o, err := j.fetch(ctx, checkpointsFolder+name)
	if err == nil && o.Exists() {
		if err = json.Unmarshal(o.Data, &c); err != nil {
			err = damaged(j.db.Path(o.Version), "%v", err)
		}
	}
	c.Name, c.exists, c.written = name, o.Exists(), o.Time
	return c, err
}

func (j *Journal) projectionNames(ctx context.Context) ([]string, error) {
	names, err := j.keysUnder(ctx, j.class, checkpointsFolder)
	for i := range names {
		names[i] = strings.TrimPrefix(names[i], checkpointsFolder)
	}
	return names, err
}

// heldCheckpoint is a checkpoint that nobody else can change. After a failed
// save it no longer matches the store, and must be let go.
type heldCheckpoint struct {
	checkpoint
	j    *Journal
	lock *persist.Lock
	opts []persist.WriteOption // for each save
}

// withCheckpoint calls fn with a projection's checkpoint locked. Given a wait,
// it does nothing if the lock is not free by then.
func (j *Journal) withCheckpoint(ctx context.Context, name string, wait time.Duration, fn func(*heldCheckpoint) error) (err error) {
	held := &heldCheckpoint{j: j}
	if wait > 0 {
		held.lock, err = j.lockWithin(ctx, checkpointsFolder+name, wait)
	} else {
		held.lock, err = j.db.Lock(ctx, j.class, checkpointsFolder+name)
	}
	if held.lock == nil {
		return err
	}
	defer j.unlock(held.lock)
	if held.checkpoint, err = j.readCheckpoint(ctx, name); err != nil {
		return err
	}
	return fn(held)
}

// save commits the checkpoint together with a batch.
func (c *heldCheckpoint) save(ctx context.Context, b *persist.Batch) error {
	c.UpdatedAt, c.exists = toSecond(c.j.rules.clock()), true
	if err := storeJSON(b, c.j.class, checkpointsFolder+c.Name, &c.checkpoint, c.opts...); err != nil {
		return err
	}
	versions, err := c.j.commitVersions(ctx, c.lock, b)
	if err == nil {
		c.written = versions[len(versions)-1].Time
	}
	return err
}

// saveWith commits the checkpoint together with the changes kept in a State.
func (c *heldCheckpoint) saveWith(ctx context.Context, s *State) error {
	var b persist.Batch
	for key, value := range s.kept {
		if value == nil {
			b.Delete(c.j.stateClass, key)
		} else {
			b.Store(c.j.stateClass, key, value)
		}
	}
	if b.Len() > 0 {
		c.Stored = true
		if !c.j.wroteState.Load() {
			if err := c.j.protect(ctx, c.j.stateClass); err != nil {
				return err
			}
			c.j.wroteState.Store(true)
		}
	}
	return c.save(ctx, &b)
}

// Status describes the journal and its projections.
type Status struct {
	LastPosition int64              `json:"last_position"`
	Entries      int64              `json:"entries"` // fewer, if erasure or import left gaps
	Projections  []ProjectionStatus `json:"projections"`
}

// ProjectionStatus is one projection's checkpoint.
type ProjectionStatus struct {
	Name         string    `json:"name"`
	Position     int64     `json:"position"` // during a rebuild, how far that has come
	Lag          int64     `json:"lag"`      // positions still to pass
	UpdatedAt    time.Time `json:"updated_at"`
	Rebuilding   bool      `json:"rebuilding"`    // begun and not finished
	NeedsRebuild bool      `json:"needs_rebuild"` // entries that it has passed were erased or changed
}

// Status returns the last position, and every projection that has a
// checkpoint, in order of name.
func (j *Journal) Status(ctx context.Context) (Status, error) {
	names, err := j.projectionNames(ctx)
	if err != nil {
		return Status{}, err
	}
	checkpoints := make([]checkpoint, len(names))
	for i, name := range names {
		if checkpoints[i], err = j.readCheckpoint(ctx, name); err != nil {
			return Status{}, err
		}
	}
	v, err := j.current(ctx) // last, so that no checkpoint is ahead of it
	if err != nil {
		return Status{}, err
	}
	status := Status{LastPosition: v.last(), Entries: v.count(), Projections: []ProjectionStatus{}}
	for _, c := range checkpoints {
		at := c.building()
		changed, err := j.entriesChanged(ctx, &c)
		if err != nil {
			return Status{}, err
		}
		status.Projections = append(status.Projections, ProjectionStatus{
			Name: c.Name, Position: at.Position, Lag: max(0, v.last()-at.Position), UpdatedAt: c.UpdatedAt,
			Rebuilding: c.Rebuild != nil, NeedsRebuild: changed || at.Outdated || at.Erasures != v.Erasures,
		})
	}
	return status, nil
}

// SetCheckpoint declares that a projection has applied all entries up to a
// position and needs no rebuild, as when its state lives in a database that the
// journal was moved from. The projection need not have run yet. One with state
// in the store is refused, since entries would then count twice or not at all.
func (j *Journal) SetCheckpoint(ctx context.Context, name string, position int64) error {
	if err := checkProjectionName(name); err != nil {
		return err
	}
	v, err := j.current(ctx)
	if err != nil {
		return err
	}
	if position < 0 || position > v.last() {
		return badArgument("position %d is not from 0 to the journal's last, %d", position, v.last())
	}
	return j.withCheckpoint(ctx, name, 0, func(c *heldCheckpoint) error {
		if c.Stored {
			return badArgument("projection %s keeps its state in the store; rebuild it instead", name)
		}
		checksum, err := j.checksumThrough(ctx, position)
		if err != nil {
			return err
		}
		c.progress = progress{Position: position, Generation: c.Generation, Erasures: v.Erasures, Checksum: checksum, Declared: true}
		c.Rebuild, c.Unused = nil, false
		return c.save(ctx, &persist.Batch{})
	})
}
