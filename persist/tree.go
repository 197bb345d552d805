package persist

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// The functions in this file treat a folder as a dictionary. A folder "a/b" is
// the keys that start with "a/b/", and "" is the whole class. A key "a/b" may
// exist beside it, and is no part of it.

// OwnValue is where a nested map holds the value of a key that is also a folder.
// No segment of a key can be spelt so.
const OwnValue = "/"

// prefixOf returns the valid prefix of the keys in a folder.
func prefixOf(class, folder string) (string, error) {
	if folder == "" {
		return "", keys.CheckClass(class)
	}
	k, err := validKey(class, strings.TrimSuffix(folder, "/")+"/")
	return k.Name, err
}

// Child is a key or a folder directly inside another folder.
type Child struct {
	Name    string // its last segment
	Folder  bool
	Version Version // of a key
}

// Children yields the live keys directly in a folder, and the folders in it that
// hold any, in byte order of the keys. A name that is both comes twice.
func (db *DB) Children(ctx context.Context, class, folder string) iter.Seq2[Child, error] {
	return db.ChildrenAfter(ctx, class, folder, "")
}

// ChildrenAfter is [DB.Children] that starts past a key, or past a folder's path with its
// final slash. It costs only what it yields.
func (db *DB) ChildrenAfter(ctx context.Context, class, folder, after string) iter.Seq2[Child, error] {
	return func(yield func(Child, error) bool) {
		prefix, err := prefixOf(class, folder)
		if err == nil {
			var inner error
			err = db.store.Search(ctx, store.Query{Class: class, Prefix: prefix, After: after}, true, func(found disk.Version) bool {
				v := versionOf(found)
				if v.Ext != "" {
					return yield(Child{Name: v.Key[len(prefix):], Version: v}, nil)
				}
				var used bool
				used, inner = db.anyUnder(ctx, class, v.Key)
				if !used {
					return inner == nil
				}
				return yield(Child{Name: v.Key[len(prefix) : len(v.Key)-1], Folder: true}, nil)
			})
			err = errors.Join(err, inner)
		}
		if err != nil {
			yield(Child{}, err)
		}
	}
}

func (db *DB) anyUnder(ctx context.Context, class, prefix string) (bool, error) {
	for _, err := range db.Search(ctx, Query{Class: class, Prefix: prefix, Limit: 1}) {
		return err == nil, err
	}
	return false, nil
}

// GetTree returns a folder as nested maps, as it was at one moment. Each value is
// decoded as into an interface. A folder without keys is an empty map.
func (db *DB) GetTree(ctx context.Context, class, folder string) (map[string]any, error) {
	prefix, err := prefixOf(class, folder)
	if err != nil {
		return nil, err
	}
	objects, err := db.FetchPrefix(ctx, class, prefix)
	if err != nil {
		return nil, err
	}
	folders := map[string]map[string]any{"": {}}
	var folderAt func(path string) map[string]any
	folderAt = func(path string) map[string]any {
		if folders[path] == nil {
			above, name := keys.Split(path[:len(path)-1])
			folders[path] = map[string]any{}
			if own, isKey := folderAt(above)[name]; isKey { // a key sorts before its folder
				folders[path][OwnValue] = own
			}
			folders[above][name] = folders[path]
		}
		return folders[path]
	}
	for _, o := range objects {
		var value any
		if err := o.Decode(&value); err != nil {
			return nil, err
		}
		path, name := keys.Split(o.Key[len(prefix):])
		folderAt(path)[name] = value
	}
	return folders[""], nil
}

// StoreTree makes a folder hold just what tree does, atomically, with one key for
// each leaf. Every non-empty map with string keys is a folder, unless a key
// already holds just that map. It writes only the leaves that differ, and deletes
// the keys that tree lacks.
func (db *DB) StoreTree(ctx context.Context, class, folder string, tree map[string]any) error {
	prefix, err := prefixOf(class, folder)
	if err != nil {
		return err
	}
	flat := flatTree{leaves: map[string]any{}, folders: map[string]any{}}
	if err := flat.add(reflect.ValueOf(tree), prefix, true); err != nil {
		return err
	}
	return db.rewriteTree(ctx, class, prefix, func(tx *Tx, b *Batch, existing []string) error {
		wanted := slices.Sorted(maps.Keys(flat.leaves))
		for _, key := range existing {
			if _, kept := flat.leaves[key]; kept {
				continue
			}
			whole, err := tx.holdsMap(ctx, class, key, flat.folders[key+"/"])
			if err != nil {
				return err
			}
			if whole {
				first, _ := slices.BinarySearch(wanted, key+"/")
				end, _ := slices.BinarySearch(wanted, key+"0") // the byte after the slash
				wanted = slices.Delete(wanted, first, end)
			} else {
				b.Delete(class, key)
			}
		}
		return tx.storeChanged(ctx, b, class, wanted, flat.leaves)
	})
}

// holdsMap reports whether a key's value is a given map, which may be nil for none.
func (tx *Tx) holdsMap(ctx context.Context, class, key string, m any) (bool, error) {
	if m == nil {
		return false, nil
	}
	old, err := tx.Get(ctx, class, key)
	if err != nil {
		return false, vfs.Ignore(ignoreAbsence(err), ErrDamaged)
	}
	encoded, err := codec.Encode(m, codec.Choice{Keep: old.Ext})
	return err == nil && codec.Holds(old.Ext, old.Data, m, encoded), nil
}

// storeChanged adds a store for each wanted key that does not hold its leaf yet.
func (tx *Tx) storeChanged(ctx context.Context, b *Batch, class string, wanted []string, leaves map[string]any) error {
	for _, key := range wanted {
		old, readErr := tx.Get(ctx, class, key)
		if err := vfs.Ignore(ignoreAbsence(readErr), ErrDamaged); err != nil {
			return err
		}
		leaf, err := codec.Encode(leaves[key], codec.Choice{JSON: tx.db.json})
		switch {
		case err != nil:
			return store.KeyError(old.file().Key, err)
		case leaf.Stream != nil:
			return store.KeyError(old.file().Key, &UnserializableError{Part: "a stream", Reason: "a tree's leaves must be in memory"})
		case readErr != nil || !codec.Holds(old.Ext, old.Data, leaves[old.Key], leaf):
			b.Store(class, old.Key, leaf.Data, Ext(leaf.Ext))
		}
	}
	return nil
}

// flatTree is the leaves of nested maps by their valid keys, and the maps by their prefixes.
type flatTree struct{ leaves, folders map[string]any }

// add adds what a map holds. The limit on a key's segments ends a cycle.
func (f flatTree) add(tree reflect.Value, prefix string, top bool) error {
	for name, value := range tree.Seq2() {
		text := prefix + name.String()
		own := name.String() == OwnValue && !top
		if own {
			text = prefix[:len(prefix)-1]
		} else if strings.Contains(name.String(), "/") {
			return &keys.Error{Part: "key", Value: name.String(), Reason: "a name in a tree cannot hold a slash; nest another map"}
		}
		if value.Kind() == reflect.Interface && !value.IsNil() {
			value = value.Elem()
		}
		nested := !own && value.Kind() == reflect.Map && value.Type().Key().Kind() == reflect.String && value.Len() > 0
		if nested {
			text += "/"
		}
		key, err := keys.Validate(text)
		if err == nil && nested {
			f.folders[key] = value.Interface()
			err = f.add(value, key, false)
		} else if err == nil {
			f.leaves[key] = value.Interface()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// DeleteTree deletes every key in a folder, atomically, and returns how many.
func (db *DB) DeleteTree(ctx context.Context, class, folder string) (count int, err error) {
	prefix, err := prefixOf(class, folder)
	if err != nil {
		return 0, err
	}
	err = db.rewriteTree(ctx, class, prefix, func(_ *Tx, b *Batch, existing []string) error {
		for _, key := range existing {
			b.Delete(class, key)
		}
		count = len(existing)
		return nil
	})
	if err != nil {
		return 0, err
	}
	return count, nil
}

// RenameTree moves every key in a folder into another, atomically, and returns
// how many. It fails with a [ConflictError] if any of the new keys has a value.
func (db *DB) RenameTree(ctx context.Context, class, from, to string) (count int, err error) {
	source, err := prefixOf(class, from)
	if err != nil {
		return 0, err
	}
	target, err := prefixOf(class, to)
	if err != nil {
		return 0, err
	}
	err = db.rewriteTree(ctx, class, source, func(_ *Tx, b *Batch, existing []string) error {
		// Where one folder lies in the other, a key must move before another takes its place.
		slices.SortStableFunc(existing, func(a, b string) int { return (len(b) - len(a)) * cmp.Compare(len(target), len(source)) })
		for _, key := range existing {
			b.Rename(class, key, target+key[len(source):])
		}
		count = len(existing)
		return nil
	})
	if err != nil {
		return 0, err
	}
	return count, nil
}

// rewriteTree commits what plan makes of a folder's live keys, in one transaction.
func (db *DB) rewriteTree(ctx context.Context, class, prefix string, plan func(tx *Tx, b *Batch, existing []string) error) error {
	return db.Transact(ctx, func(tx *Tx) error {
		var existing []string
		for v, err := range tx.Search(ctx, Query{Class: class, Prefix: prefix}) {
			if err != nil {
				return err
			}
			existing = append(existing, v.Key)
		}
		var b Batch
		if err := plan(tx, &b, existing); err != nil {
			return err
		}
		return tx.Apply(ctx, &b)
	})
}
