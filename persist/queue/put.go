package queue

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// A PutOption says when a job is due, or what it must not duplicate.
type PutOption func(*putOptions)

type putOptions struct {
	delay  time.Duration
	unique string
}

// Delay keeps a job from being taken for this long, to within a millisecond.
func Delay(d time.Duration) PutOption { return func(o *putOptions) { o.delay = d } }

// Unique keeps duplicates out. While a job with this key is waiting or running, a Put with
// the key adds nothing and returns that job's ID. An empty key is no key.
//
// A job does not keep out its own successor: one that is put with the context of its handler
// in [Queue.Run], or after its [Tx.Ack].
func Unique(key string) PutOption { return func(o *putOptions) { o.unique = key } }

// Put adds a job, whose value is as for [persist.DB.Store], and returns its ID.
func (q *Queue) Put(ctx context.Context, value any, opts ...PutOption) (id string, err error) {
	err = q.db.Transact(ctx, func(tx *persist.Tx) (err error) {
		id, err = q.put(ctx, tx, value, opts)
		return err
	})
	return id, err
}

// PutIn is [Queue.Put] as a part of a batch, which the caller commits. To give options, put
// the job through [Queue.In].
func (q *Queue) PutIn(ctx context.Context, b *persist.Batch, value any) (string, error) {
	id, err := q.newID(ctx, randomTag(), 0)
	if err == nil {
		b.Store(q.class, firstKey(id), value, persist.Deferred())
	}
	return id, err
}

func (q *Queue) put(ctx context.Context, tx *persist.Tx, value any, opts []PutOption) (string, error) {
	var o putOptions
	for _, opt := range opts {
		opt(&o)
	}
	tag := randomTag()
	if o.unique != "" {
		tag = hashOf(o.unique)
		holder, err := q.holderOf(ctx, tx, tag)
		handled, _ := ctx.Value(handledJob{}).(*Job)
		if err != nil || holder != "" && (handled == nil || handled.queue.shared != q.shared || handled.ID != holder) {
			return holder, err
		}
	}
	id, err := q.newID(ctx, tag, o.delay)
	if err != nil {
		return "", err
	}
	if _, err := tx.Store(ctx, q.class, firstKey(id), value, persist.Deferred()); err != nil {
		return "", err
	}
	if o.unique != "" {
		_, err = tx.Store(ctx, q.class, keysFolder+tag, keyRecord{id, strings.ToValidUTF8(o.unique, "?")}, persist.Ext("json"), persist.Deferred())
	}
	return id, err
}

// Find returns the ID of the waiting or running job that has a unique key, or fails with [persist.ErrNotFound].
func (q *Queue) Find(ctx context.Context, unique string) (id string, err error) {
	err = q.db.View(ctx, func(tx *persist.Tx) (err error) {
		id, err = q.holderOf(ctx, tx, hashOf(unique))
		return err
	})
	if id == "" && err == nil {
		err = fmt.Errorf("queue %s: a job with the key %q: %w", q.class, unique, persist.ErrNotFound)
	}
	return id, err
}

// newID returns an ID with the present time, if there is room for a job. The ID of a job that
// is due at once also sorts after every waiting job's, even if the clock has gone back.
func (q *Queue) newID(ctx context.Context, tag string, delay time.Duration) (string, error) {
	if q.db.LowOnSpace() {
		return "", fmt.Errorf("queue %s: %w", q.class, errLowOnSpace)
	}
	if delay > 0 {
		return formatID(q.clock.nextID(&q.clock.lastDelayed, time.Time{}), tag, delay), nil
	}
	// This search is no part of a transaction, or all producers would conflict. It starts
	// before the colon, which follows the digits, to pass over names that a person has made up.
	last, err := first(ctx, q.db, persist.Query{Class: q.class, Prefix: jobsFolder, After: jobsFolder + ":", Reverse: true})
	if err != nil {
		return "", err
	}
	lastTime, _, _ := parseID(placeOf(last).id)
	return formatID(q.clock.nextID(&q.clock.lastReady, lastTime), tag, 0), nil
}

func randomTag() string { return rand.Text()[:10] }

// keyRecord names the last job that was put with a unique key.
type keyRecord struct {
	ID  string `json:"id"`
	Key string `json:"key"`
}

const hashLength = 32

func hashOf(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])[:hashLength]
}

// keyRecordOf returns the record of a job's unique key, which may name a later job. It is
// zero if the job has no key.
func (q *Queue) keyRecordOf(ctx context.Context, r reader, id string) (record keyRecord, v persist.Version, err error) {
	if _, tag, _ := parseID(id); len(tag) == hashLength {
		record, v, _, err = readRecord[keyRecord](ctx, r, q.class, keysFolder+tag)
	}
	return record, v, err
}

// holderOf returns the ID of the unfinished job whose unique key has a hash, or "".
func (q *Queue) holderOf(ctx context.Context, r reader, hash string) (string, error) {
	record, _, unreadable, err := readRecord[keyRecord](ctx, r, q.class, keysFolder+hash)
	if unreadable {
		for v, err := range r.Search(ctx, persist.Query{Class: q.class, Contains: "-" + hash}) {
			if err != nil || isPending(v.Key) {
				return placeOf(v.Key).id, err
			}
		}
	}
	if err != nil || record.ID == "" {
		return "", err
	}
	key, err := q.locate(ctx, r, record.ID)
	switch {
	case errors.Is(err, persist.ErrNotFound):
		return "", nil
	case err != nil || !isPending(key):
		return "", err
	}
	return record.ID, nil
}
