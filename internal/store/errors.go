package store

import (
	"errors"
	"fmt"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// Package persist exports and documents these errors.
var (
	ErrNotFound  = errors.New("not found")
	ErrConflict  = errors.New("conflict")
	ErrCollected = errors.New("what it held then is no longer kept")
	ErrFormat    = errors.New("unknown store format")
	ErrReadOnly  = errors.New("the store is open read-only")
	ErrClosed    = errors.New("the store is closed")
	ErrOwnLock   = errors.New("this goroutine holds the key's lock, so the write would wait for ever; pass the lock with persist.Holding")
)

// ConflictError means that a condition did not hold. It gives the key's newest
// version, which has no Ext if the key is absent.
type ConflictError struct {
	Current disk.Version
	Edited  int64
}

func (e *ConflictError) Error() string { return KeyError(e.Current.Key, ErrConflict).Error() }

// KeyError puts a key's name before an error.
func KeyError(k disk.Key, err error) error { return fmt.Errorf("%s/%s: %w", k.Class, k.Name, err) }

// NotFoundError names a key that has no value.
type NotFoundError struct {
	Class, Key string
	MovedTo    string // the key that it was renamed to, while that is remembered
}

func (e *NotFoundError) Error() string {
	if e.MovedTo != "" {
		return fmt.Sprintf("%s/%s: not found: it was renamed to %q", e.Class, e.Key, e.MovedTo)
	}
	return e.Class + "/" + e.Key + ": not found"
}

// Unwrap returns [ErrNotFound].
func (e *NotFoundError) Unwrap() error { return ErrNotFound }
