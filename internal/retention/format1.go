package retention

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// format1File holds the settings of all classes in a store of format 1. Until the store
// is migrated, it counts and the classes' own files do not.
const format1File = "retention.json"

// readFormat1 returns nil if there is no such file, or if it no longer counts: git or
// rsync may bring it back from an old copy.
func readFormat1(d *disk.Dir) (map[string]Policy, error) {
	classes, err := readFile(d, d.Meta(format1File), "every class keeps all its versions", parseFormat1)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if format, _, formatErr := d.ReadFormat(); formatErr != nil || format == disk.Format {
		return nil, formatErr
	}
	return classes, err
}

func parseFormat1(data []byte) (map[string]Policy, error) {
	var stored map[string]*storedPolicy
	if err := parse(data, &stored); err != nil {
		return nil, err
	} else if stored == nil {
		return nil, errors.New("null is no setting")
	}
	classes := make(map[string]Policy, len(stored))
	for class, s := range stored {
		policy, err := s.policy()
		if err := errors.Join(err, keys.CheckClass(class)); err != nil {
			return nil, fmt.Errorf("class %q: %w", class, err)
		}
		classes[class] = policy
	}
	return classes, nil
}

// Migrate durably copies the settings of format 1, if they count, into the classes' folders.
// It may be cut off anywhere and run again. The caller holds the gate.
func Migrate(d *disk.Dir) error {
	policies, err := readFormat1(d)
	if err != nil || policies == nil {
		return err
	}
	if err := writeAll(d, policies); err != nil {
		return fmt.Errorf("upgrading to format 2, which writes to every class's folder: %w", err)
	}
	return nil
}

// RemoveFormat1 removes the settings of format 1 from a store that is durably in format 2.
func RemoveFormat1(d *disk.Dir) error {
	return vfs.Ignore(d.FS.Remove(d.Meta(format1File)), fs.ErrNotExist)
}

func writeAll(d *disk.Dir, policies map[string]Policy) error {
	classes, err := d.Classes()
	if err != nil {
		return err
	}
	classes = slices.AppendSeq(classes, maps.Keys(policies))
	slices.Sort(classes)
	for _, class := range slices.Compact(classes) {
		if err := writePolicy(d, class, policies[class]); err != nil {
			return err
		}
	}
	return nil
}
