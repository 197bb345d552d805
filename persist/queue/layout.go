package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

// A job is one key in jobs/, later/ or dead/. The other keys only describe jobs, so any of
// them may be missing, stale or damaged without a job being lost.
const (
	jobsFolder  = "jobs/"  // ID: jobs in the order in which they were put
	laterFolder = "later/" // UNTIL~WAIT~ID: jobs in the order in which their waits end
	deadFolder  = "dead/"  // ID: jobs that were given up on
	triesFolder = "tries/" // ID: a [state]
	keysFolder  = "keys/"  // HASH: a [keyRecord]
	clockKey    = "clock"  // when the clock was found to have gone back

	// longestWait keeps the end of a wait within the years that a key can hold.
	longestWait = 100 * 365 * 24 * time.Hour
)

// wait is a period in which a job is not taken. The zero wait is over.
type wait struct {
	until  time.Time
	length time.Duration
}

func waitFrom(start time.Time, length time.Duration) wait {
	if length <= 0 {
		return wait{}
	}
	length = min(length, longestWait)
	return wait{start.Add(length).UTC(), length}
}

func (w wait) start() time.Time { return w.until.Add(-w.length) }

// covers reports whether the wait is under way. One that has yet to start is not: it was
// timed by a clock that has gone back since.
func (w wait) covers(now time.Time) bool { return now.Before(w.until) && !now.Before(w.start()) }

// place is a job's key, and what that says about the job.
type place struct {
	key, id string
	wait    // zero outside later/, and for a name there that a person has made up
}

func placeOf(key string) place {
	_, name, _ := strings.Cut(key, "/")
	if strings.Count(name, "~") >= 2 {
		parts := strings.SplitN(name, "~", 3)
		until, err := keys.ParseTime(parts[0])
		switch length, ok := keys.ParseTTL(parts[1]); {
		case !ok || err != nil:
		case strings.HasPrefix(key, laterFolder):
			return place{key, parts[2], wait{until, length}}
		case strings.HasPrefix(key, jobsFolder): // a person has moved it, to have it run
			return place{key: key, id: parts[2]}
		}
	}
	return place{key: key, id: name}
}

// keyFor returns the key that orders a job by its wait.
func keyFor(id string, w wait) string {
	if w.length == 0 {
		return jobsFolder + id
	}
	return laterFolder + keys.FormatTime(w.until) + "~" + keys.FormatTTL(w.length) + "~" + id
}

// An ID is TIME-TAG, and then +DELAY if the job was put with one. TAG is random, or is the
// hash of the job's unique key. So a job needs no other file to be found until it is taken.
func formatID(at time.Time, tag string, delay time.Duration) string {
	id := keys.FormatTime(at) + "-" + tag
	if delay > 0 {
		id += "+" + keys.FormatTTL(min(delay, longestWait))
	}
	return id
}

// parseID returns zero values for the parts that an ID lacks.
func parseID(id string) (at time.Time, tag string, delay wait) {
	stamp, rest, _ := strings.Cut(id, "-")
	at, err := keys.ParseTime(stamp)
	if err != nil {
		return time.Time{}, "", wait{}
	}
	tag, text, _ := strings.Cut(rest, "+")
	if length, ok := keys.ParseTTL(text); ok {
		// The last digits only order the IDs of one instant, which may put them ahead of the clock.
		delay = waitFrom(at.Truncate(time.Millisecond), length)
	}
	return at, tag, delay
}

// firstKey returns the key under which a job is put.
func firstKey(id string) string {
	_, _, delay := parseID(id)
	return keyFor(id, delay)
}

// state is what has become of a job since it was first taken.
type state struct {
	Attempts int    `json:"attempts"`
	Error    string `json:"error,omitzero"` // of the last attempt that failed
	// At is the job's key. If the job is elsewhere, a person has moved it.
	At        string    `json:"at,omitzero"`
	FailedAt  time.Time `json:"failed_at,omitzero"`
	NotBefore time.Time `json:"not_before,omitzero"`
	// Stops counts the last attempts that have no outcome, including one that is under way.
	Stops int `json:"stops,omitzero"`
	// Alone says that the last of those was the only suspect that its consumer held.
	Alone bool `json:"alone,omitzero"`
}

func (s state) wait() wait {
	if s.NotBefore.IsZero() {
		return wait{}
	}
	return wait{s.NotBefore, s.NotBefore.Sub(s.FailedAt)}
}

// reader is a store or a transaction.
type reader interface {
	Get(ctx context.Context, class, key string) (persist.Object, error)
	Search(ctx context.Context, q persist.Query) iter.Seq2[persist.Version, error]
}

// first returns the first key that a query finds, or "".
func first(ctx context.Context, r reader, query persist.Query) (string, error) {
	query.Limit = 1
	for v, err := range r.Search(ctx, query) {
		return v.Key, err
	}
	return "", nil
}

// exists reads no file, so it also finds a key that is unreadable.
func exists(ctx context.Context, r reader, class, key string) (bool, error) {
	found, err := first(ctx, r, persist.Query{Class: class, Prefix: key})
	return found == key, err
}

// isFileError reports whether err is the fault of one file.
func isFileError(err error) bool {
	_, isPath := errors.AsType[*fs.PathError](err)
	return !isFatal(err) && (isPath || errors.Is(err, persist.ErrDamaged))
}

// readRecord decodes a key that describes jobs. The record is zero if the key is absent or
// unreadable.
func readRecord[T any](ctx context.Context, r reader, class, key string) (record T, v persist.Version, unreadable bool, err error) {
	o, err := r.Get(ctx, class, key)
	switch {
	case errors.Is(err, persist.ErrNotFound):
		return record, v, false, nil
	case isFileError(err) || err == nil && o.Decode(&record) != nil:
		return *new(T), v, true, nil //nolint:nilerr // the result says that it is unreadable
	}
	return record, o.Version, false, err
}

// stateAt returns the state of the job at a place. An unreadable state is a fresh start, so
// that one bad file stops no job.
func (q *Queue) stateAt(ctx context.Context, p place) (state, error) {
	s, v, _, err := readRecord[state](ctx, q.db, q.class, triesFolder+p.id)
	if s.FailedAt.IsZero() && !s.NotBefore.IsZero() {
		s.FailedAt = v.Time
	}
	s.Attempts = max(s.Attempts, 0)
	switch {
	case s.At == "" || s.At == p.key:
	case strings.HasPrefix(s.At, deadFolder):
		s = state{} // a person has revived the job
	default:
		s.FailedAt, s.NotBefore = time.Time{}, time.Time{}
	}
	s.At = p.key
	return s, err
}

// locate returns a job's key, or an error that matches [persist.ErrNotFound].
func (q *Queue) locate(ctx context.Context, r reader, id string) (string, error) {
	s, _, _, err := readRecord[state](ctx, r, q.class, triesFolder+id)
	if err != nil {
		return "", err
	}
	for _, key := range []string{s.At, firstKey(id), jobsFolder + id, deadFolder + id} {
		if placeOf(key).id != id || !isPending(key) && key != deadFolder+id {
			continue
		}
		if found, err := exists(ctx, r, q.class, key); found || err != nil {
			return key, err
		}
	}
	// A person may have renamed the job, or removed its state.
	for _, folder := range []string{laterFolder, jobsFolder} {
		for v, err := range r.Search(ctx, persist.Query{Class: q.class, Prefix: folder, Contains: id}) {
			if err != nil || placeOf(v.Key).id == id {
				return v.Key, err
			}
		}
	}
	return "", fmt.Errorf("queue %s: job %q: %w", q.class, id, persist.ErrNotFound)
}

func isPending(key string) bool {
	return strings.HasPrefix(key, jobsFolder) || strings.HasPrefix(key, laterFolder)
}

// addState adds the write of a job's state to a batch, which may then use the reserve.
func (q *Queue) addState(b *persist.Batch, id string, s state) {
	text, _ := codec.JSONLine(s) // if encoding fails, the text is empty, and the commit refuses it
	b.Store(q.class, triesFolder+id, json.RawMessage(text), persist.UseReserve(), persist.Deferred())
}

// addRemoval adds the deletes of a job and of the keys that describe it to a batch.
func (q *Queue) addRemoval(ctx context.Context, r reader, b *persist.Batch, p place, opts ...persist.WriteOption) error {
	b.Delete(q.class, p.key, append(opts, persist.Deferred())...)
	b.Delete(q.class, triesFolder+p.id, persist.Deferred())
	record, v, err := q.keyRecordOf(ctx, r, p.id)
	if record.ID == p.id && !v.IsZero() {
		b.Delete(q.class, v.Key, persist.IfVersion(v), persist.Deferred())
	}
	return err
}
