package store

import (
	"context"
	"errors"
	"io/fs"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// withNewest calls read with a key's value, and again if GC took that file first.
func (s *Store) withNewest(ctx context.Context, k disk.Key, read func(catalog.Found) error) error {
	var view catalog.View
	for {
		var found [1]catalog.Found
		if err := s.Catalog.Lookup(ctx, &view, []disk.Key{k}, found[:]); err != nil {
			return err
		}
		live, err := s.Live(found[0].Version)
		if err != nil {
			return err
		} else if !live {
			return s.notFound(found[0].Version)
		}
		if err := read(found[0]); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}

func (s *Store) notFound(newest disk.Version) error {
	notFound := &NotFoundError{Class: newest.Class, Key: newest.Name}
	if newest.Ext == keys.Moved {
		target, _, err := s.Catalog.ReadFile(newest)
		if vfs.Ignore(err, fs.ErrNotExist) != nil {
			return err
		}
		notFound.MovedTo = string(target)
	}
	return notFound
}

// Value is a key's newest version and its content. An absent key has no Ext.
type Value struct {
	disk.Version
	catalog.Content
}

// Live reports whether a key whose newest version is v has a value now.
func (s *Store) Live(v disk.Version) (bool, error) {
	if !v.Live() {
		return false, nil
	}
	return s.Settings.Live(v, s.Now)
}

// Get returns a key's value, or a [NotFoundError].
func (s *Store) Get(ctx context.Context, k disk.Key) (value Value, err error) {
	if err := s.enter(ctx); err != nil {
		return value, err
	}
	defer s.leave()
	err = s.withNewest(ctx, k, func(found catalog.Found) (err error) {
		value.Version = found.Version
		value.Content, err = s.Catalog.Value(found)
		return err
	})
	return value, err
}
