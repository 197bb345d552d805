package segment

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
)

// ErrTrimmed means that an answer depends on entries that were trimmed.
var ErrTrimmed = errors.New("trimmed")

// Trimmed is the manifest's record of the entries that were dropped from the start of the journal.
type Trimmed struct {
	Through  int64         `json:"through"`         // no entry has this position or a lower one
	Latest   int64         `json:"latest"`          // their greatest occurred_at, in Unix seconds
	Recorded int64         `json:"recorded"`        // their greatest recorded_at
	Checksum uint64        `json:"checksum,string"` // of those entries
	Salt     string        `json:"salt"`
	Files    []KeyFileInfo `json:"files"`
}

// Entries returns the number of entries that were trimmed.
func (t *Trimmed) Entries() (n int64) {
	for _, f := range t.Files {
		n += int64(f.Entries)
	}
	return n
}

// Note returns the text of an export's note, which is THROUGH:LATEST:RECORDED:ENTRIES:SALT.
func (t *Trimmed) Note() string {
	return fmt.Sprintf("%d:%d:%d:%d:%s", t.Through, t.Latest, t.Recorded, t.Entries(), t.Salt)
}

// ParseTrimNote is the inverse of [Trimmed.Note]. The result has no files yet.
func ParseTrimNote(text string) (t Trimmed, entries int64, err error) {
	invalid := errors.New("not the record of a trim")
	parts := strings.SplitN(text, ":", 5)
	if len(parts) < 5 || !saltPattern.MatchString(parts[4]) {
		return t, 0, invalid
	}
	for i, n := range []*int64{&t.Through, &t.Latest, &t.Recorded, &entries} {
		*n, err = strconv.ParseInt(parts[i], 10, 64)
		if err != nil || *n < 0 {
			return t, 0, invalid
		}
	}
	if entry.ValidatePosition(t.Through) != nil || max(t.Latest, t.Recorded) > entry.MaxUnix || entries > t.Through {
		return t, 0, invalid
	}
	t.Salt = strings.Clone(parts[4])
	return t, entries, nil
}

func (t *Trimmed) isValid(m *Manifest) bool {
	for _, f := range t.Files {
		if f.Entries < 1 || f.Entries > MaxKeyFileEntries {
			return false
		}
	}
	return 0 <= t.Through && t.Through <= m.Through
}

// CheckWhole returns [ErrTrimmed] if a query might have matched a trimmed entry.
func (t *Trimmed) CheckWhole(q *entry.Query) error {
	if q.After >= t.Through || q.Since > t.Latest {
		return nil
	}
	return fmt.Errorf("the entries through position %d, which occurred up to %s, were %w",
		t.Through, time.Unix(t.Latest, 0).UTC().Format(time.RFC3339), ErrTrimmed)
}

// CountThrough returns the number of entries at or before a position.
func (v *View) CountThrough(ctx context.Context, position int64) (int64, error) {
	for i, p := range v.PackFiles {
		if p.First > position {
			return v.Starts[i], nil
		}
		if p.Last > position {
			r, err := p.reader(ctx)
			if err != nil {
				return 0, err
			}
			rows := r.index.RowAfter(position)
			return v.Starts[i] + int64(rows), r.err()
		}
	}
	return v.packed() + max(0, position-v.Through), nil
}

// TrimmedActivity is what remains of an activity whose recorded entry was trimmed.
type TrimmedActivity struct {
	Cancelled bool // its cancellation was trimmed too
	salt      string
	record    KeyRecord
}

// Matches reports whether a retry has the verb, quantity and context of the trimmed activity.
func (t *TrimmedActivity) Matches(a *entry.Activity) bool {
	return NewKeyRecord(t.salt, a, entry.Recorded) == t.record
}

// lookupTrimmed returns nil if the key was not trimmed.
func (v *View) lookupTrimmed(ctx context.Context, key string) (*TrimmedActivity, error) {
	record, found, err := v.findKeyRecord(ctx, key, entry.Recorded)
	if err != nil || !found {
		return nil, err
	}
	_, cancelled, err := v.findKeyRecord(ctx, key, entry.Cancelled)
	return &TrimmedActivity{cancelled, v.Trimmed.Salt, record}, err
}

func (v *View) findKeyRecord(ctx context.Context, key string, kind entry.Kind) (record KeyRecord, found bool, err error) {
	if len(v.KeyFiles) == 0 {
		return record, false, nil
	}
	want := keyRecordPrefix(v.Trimmed.Salt, key, kind)
	for _, f := range v.KeyFiles {
		record, found, err = f.find(want)
		if err != nil || found {
			return record, found, err
		}
	}
	return record, false, ctx.Err()
}

// reuseKeyFiles fills in v's key files, and keeps the filters that old has built.
func (k *Keyspace) reuseKeyFiles(v, old *View) {
	for i, info := range v.Trimmed.Files {
		if i < len(old.KeyFiles) && old.KeyFiles[i].KeyFileInfo == info {
			v.KeyFiles = append(v.KeyFiles, old.KeyFiles[i])
		} else {
			v.KeyFiles = append(v.KeyFiles, &KeyFile{KeyFileInfo: info, keys: k})
		}
	}
}
