package retention

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

const settingsFile = "retention.json"

// storedPolicy is a Policy as people can read it.
type storedPolicy struct {
	Versions  int       `json:"versions,omitzero"`
	For       duration  `json:"for,omitzero"`
	All       bool      `json:"all,omitzero"`
	Expire    duration  `json:"expire,omitzero"`
	Permanent bool      `json:"permanent,omitzero"`
	Since     time.Time `json:"since,omitzero"`
}

func (p storedPolicy) retention() gc.Retention {
	return gc.Retention{Versions: p.Versions, For: time.Duration(p.For), All: p.All, Expire: time.Duration(p.Expire), Permanent: p.Permanent}
}

type duration time.Duration

func (d duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = duration(parsed)
	return err
}

// parseSettings is strict, because a mistake that reads as the default would cost
// a class its history.
func parseSettings(data []byte) (stored map[string]storedPolicy, err error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&stored); err != nil {
		return nil, err
	}
	if stored == nil || !json.Valid(data) {
		return nil, errors.New("it should hold one JSON object and nothing else")
	}
	for class, p := range stored {
		if negative(p.retention()) {
			return nil, fmt.Errorf("class %q has a negative number", class)
		}
	}
	return stored, nil
}

func readSettings(d *disk.Dir) (map[string]Policy, error) {
	data, err := vfs.ReadFile(d.FS, d.Meta(settingsFile))
	if err != nil {
		return nil, err
	}
	stored, err := parseSettings(data)
	if err != nil {
		return nil, &disk.DamageError{Path: d.Meta(settingsFile), Err: fmt.Errorf("%w (without the file, every class keeps all its versions)", err)}
	}
	classes := make(map[string]Policy, len(stored))
	for class, p := range stored {
		policy := Policy{Retention: p.retention()}
		if p.Permanent {
			policy.Expire = 0
		}
		if !p.Since.IsZero() {
			policy.since = p.Since.UnixNano()
		}
		classes[class] = policy
	}
	return classes, nil
}

func writeSettings(d *disk.Dir, classes map[string]Policy) error {
	stored := make(map[string]storedPolicy, len(classes))
	for class, p := range classes {
		policy := storedPolicy{Versions: p.Versions, For: duration(p.For), All: p.All, Expire: duration(p.Expire), Permanent: p.Permanent}
		if p.since != 0 {
			policy.Since = time.Unix(0, p.since).UTC()
		}
		stored[class] = policy
	}
	data, err := json.MarshalIndent(stored, "", "  ")
	if err != nil {
		return err
	}
	if err := vfs.ReplaceFile(d.FS, d.Meta(settingsFile), append(data, '\n'), d.Perm); err != nil {
		return err
	}
	return d.FS.SyncDir(d.MetaPath())
}
