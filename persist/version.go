package persist

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/keys"
)

// Version is one write to a key, and names one file. Versions can be compared with ==.
type Version struct {
	Class string
	Key   string    // the key actually used; see [DB.ValidateKeys]
	Time  time.Time // in UTC; later than that of every earlier version of the key
	Ext   string    // "deleted" or "moved" for a tombstone

	// TTL is how long after Time the key expires, or 0. See [TTL].
	TTL time.Duration
	// Edited is the modification time of a file that a person has made or edited, and
	// otherwise zero. [DB.Search] looks at no files, so it knows of an edit only once
	// that has caused a conflict on the same handle.
	Edited time.Time
	// Provisional is set only by [DB.Watch], which begins with a notice if it resumes from such a version.
	// It marks an expiry or a removal by hand, and all that follows a change which no writer has logged.
	Provisional bool
}

func versionOf(v disk.Version) Version { return editedVersion(v, 0) }

// editedVersion is versionOf with what [disk.Version.EditedAt] has returned.
func editedVersion(v disk.Version, edited int64) (version Version) {
	version.set(&v, edited)
	return version
}

// set fills in a zero Version.
func (v *Version) set(from *disk.Version, edited int64) {
	v.Class, v.Key = from.Class, from.Name
	if from.Ext == "" {
		return
	}
	v.Time, v.Ext, v.TTL = time.Unix(0, from.Time).UTC(), from.Ext, from.TTL
	if edited != 0 {
		v.Edited = time.Unix(0, edited).UTC()
	}
}

func (v Version) condition() store.Condition {
	c := store.Condition{Absent: v.IsZero() || v.Deleted(), Time: store.Nanos(v.Time)}
	c.Own = v.IsZero() && v.Ext != "" && !v.Deleted()
	if !v.Edited.IsZero() {
		c.Edited = store.Nanos(v.Edited)
	}
	return c
}

func (v Version) file() disk.Version {
	return disk.Version{Key: disk.Key{Class: v.Class, Name: v.Key}, Time: store.Nanos(v.Time), Ext: v.Ext, TTL: v.TTL}
}

// IsZero reports whether v stands for no write, as an absent key's Version does.
func (v Version) IsZero() bool { return v.Time.IsZero() }

// Deleted reports whether the version is the tombstone of a delete or a rename.
func (v Version) Deleted() bool { return disk.Version{Ext: v.Ext}.Tombstone() }

// String returns the version's time as its file's name spells it, or "" for the
// zero Version. That identifies it among its key's versions, for a form or a script.
// After an edit by hand, a tilde and the time of that follow. A provisional version ends in a tilde.
func (v Version) String() string {
	if v.IsZero() {
		return ""
	}
	text := keys.FormatTime(v.Time)
	if !v.Edited.IsZero() {
		text += "~" + keys.FormatTime(v.Edited)
	}
	if v.Provisional {
		text += "~"
	}
	return text
}

// ParseVersion reverses [Version.String], for [IfVersion], [DB.GetAt] and
// [DB.Watch]. It also takes RFC 3339. Only Time, Edited and Provisional are set in the result.
func ParseVersion(text string) (v Version, err error) {
	text = strings.ToUpper(strings.TrimSpace(text))
	if text == "" {
		return Version{}, nil
	}
	times, provisional := strings.CutSuffix(text, "~")
	written, edited, isEdited := strings.Cut(times, "~")
	v.Provisional = provisional
	v.Time, err = parseTime(written)
	if err == nil && isEdited {
		v.Edited, err = parseTime(edited)
	}
	if err != nil {
		return Version{}, fmt.Errorf("%q is %w", text, err)
	}
	return v, nil
}

func parseTime(text string) (time.Time, error) {
	if t, err := time.Parse(time.RFC3339Nano, text); err == nil {
		return t.UTC(), nil
	}
	t, err := keys.ParseTime(text)
	return t.UTC(), err
}

// Object is a key's value. For an absent key only Class and Key are set.
type Object struct {
	Version
	Data []byte // the file's content; the caller's own

	dir *disk.Dir // to name the file in errors
}

// Exists reports whether the key has a value.
func (o Object) Exists() bool { return o.Ext != "" && !o.Deleted() }

// String returns the file's content.
func (o Object) String() string { return string(o.Data) }

// Decode reads the value into what into points to. The extension chooses the
// decoder, but any file decodes into a string or a []byte, as it is, and
// MessagePack also into a [encoding/json.RawMessage], as JSON. MessagePack that is
// a single string gives a string its text.
//
// In an interface, a whole number is an int64. A number that does not fit its
// field is an error, and malformed content is a [DamageError].
func (o Object) Decode(into any) error {
	if !o.Exists() {
		return &NotFoundError{Class: o.Class, Key: o.Key}
	}
	err := codec.Decode(o.Ext, o.Data, into)
	if err == nil {
		return nil
	}
	path := o.Class + "/" + o.Key
	if o.dir != nil {
		path = o.dir.Path(o.file())
	}
	if malformed, ok := errors.AsType[*codec.MalformedError](err); ok {
		return &DamageError{Path: path, Err: malformed.Err}
	}
	return fmt.Errorf("decode %s: %w", path, err)
}

// ValidateKeys returns the keys under which values would be stored, as every
// call that takes a key works them out. Almost any text is its own key; see
// [keys.Validate] for the rest. For "" it generates a key, as a Store without
// conditions does.
func (db *DB) ValidateKeys(texts ...string) ([]string, error) {
	valid := make([]string, len(texts))
	for i, text := range texts {
		if text == "" {
			text = keys.Generate()
		}
		var err error
		if valid[i], err = keys.Validate(text); err != nil {
			return nil, err
		}
	}
	return valid, nil
}

func validKey(class, text string) (disk.Key, error) {
	if err := keys.CheckClass(class); err != nil {
		return disk.Key{}, err
	}
	key, err := keys.Validate(text)
	return disk.Key{Class: class, Name: key}, err
}

func validKeys(class string, texts []string) (valid []disk.Key, err error) {
	valid = make([]disk.Key, len(texts))
	for i, text := range texts {
		if valid[i], err = validKey(class, text); err != nil {
			return nil, err
		}
	}
	return valid, keys.CheckClass(class)
}
