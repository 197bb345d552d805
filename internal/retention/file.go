package retention

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// storedPolicy is a Policy as people can read it.
type storedPolicy struct {
	Class        string    `json:"class,omitzero"` // as it was called when these were set
	Versions     int       `json:"versions,omitzero"`
	For          duration  `json:"for,omitzero"`
	All          bool      `json:"all,omitzero"`
	Expire       duration  `json:"expire,omitzero"`
	Permanent    bool      `json:"permanent,omitzero"`
	Since        timestamp `json:"since,omitzero"`
	ExpiredUpTo  timestamp `json:"expired_up_to,omitzero"`
	ExpiredAfter duration  `json:"expired_after,omitzero"`
}

// policy takes a pointer, since JSON's null is no policy.
func (s *storedPolicy) policy() (Policy, error) {
	if s == nil {
		return Policy{}, errors.New("null is no setting")
	}
	p := Policy{
		Retention: gc.Retention{Versions: s.Versions, For: time.Duration(s.For), All: s.All, Expire: time.Duration(s.Expire), Permanent: s.Permanent},
		since:     int64(s.Since), expiredUpTo: int64(s.ExpiredUpTo), expiredAfter: time.Duration(s.ExpiredAfter),
	}
	if negative(p.Retention) || p.expiredAfter < 0 {
		return Policy{}, errors.New("a number is negative")
	}
	if p.Permanent {
		p.Expire = 0
	}
	return p, nil
}

// parse is strict, because a mistake that reads as the default would cost a class its history.
func parse[T any](data []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); vfs.Ignore(err, io.EOF) != nil {
		return err
	}
	if !json.Valid(data) {
		return errors.New("it should hold one JSON object and nothing else")
	}
	return nil
}

func parsePolicy(data []byte) (Policy, error) {
	var stored *storedPolicy
	if err := parse(data, &stored); err != nil {
		return Policy{}, err
	}
	return stored.policy()
}

// readFile reads and parses a file, and reports one that does not parse as damage.
func readFile[T any](d *disk.Dir, path, withoutIt string, parse func([]byte) (T, error)) (value T, err error) {
	data, err := vfs.ReadText(d.FS, path)
	if err != nil {
		return value, err
	}
	if value, err = parse(data); err != nil {
		return value, &disk.DamageError{Path: path, Err: fmt.Errorf("%w (without the file, %s)", err, withoutIt)}
	}
	return value, nil
}

func encode[T any](value T) ([]byte, error) {
	data, err := json.MarshalIndent(value, "", "  ")
	return append(data, '\n'), err
}

// writeFile replaces a file with JSON, durably.
func writeFile[T any](d *disk.Dir, path string, value T) error {
	data, err := encode(value)
	if err != nil {
		return err
	}
	return d.WithReserve(func() error {
		if err := vfs.ReplaceFile(d.FS, path, data, d.Perm); err != nil {
			return err
		}
		return d.FlushPath(filepath.Dir(path))
	})
}

func policyPath(d *disk.Dir, class string) string {
	return d.In(disk.Folder{Class: class}, disk.SettingsName)
}

func (p Policy) stored(class string) storedPolicy {
	return storedPolicy{
		class, p.Versions, duration(p.For), p.All, duration(p.Expire), p.Permanent,
		timestamp(p.since), timestamp(p.expiredUpTo), duration(p.expiredAfter),
	}
}

func writePolicy(d *disk.Dir, class string, p Policy) error {
	return d.WithReserve(func() error {
		return d.InFolder(disk.Folder{Class: class}, func() error { return writeFile(d, policyPath(d, class), p.stored(class)) })
	})
}

// SetFor returns the name that a class had when its settings were last set, or "". It
// differs from the present one if a person has copied or renamed the folder.
func SetFor(d *disk.Dir, class string) (string, error) {
	stored, err := readFile(d, policyPath(d, class), "the class keeps all its versions", func(data []byte) (s storedPolicy, err error) {
		err = parse(data, &s)
		return s, err
	})
	return stored.Class, vfs.Ignore(err, fs.ErrNotExist)
}
