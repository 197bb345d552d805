package replica

import (
	"crypto/rand"
	"io/fs"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// removalPause is how long a class must go without a removal by hand before the next is judged by itself.
const removalPause = 10 * time.Minute

// removal counts the keys that a class has lost by hand, in a series of scans.
type removal struct {
	keys int
	last time.Time
}

// removedLately returns how many of a class's keys earlier scans have found removed, if that may still be going on.
func (r *Replica) removedLately(class string) int {
	if earlier := r.removals[class]; time.Since(earlier.last) < removalPause {
		return earlier.keys
	}
	return 0
}

// findMovedAside finds the keys whose values a repair has taken out of the store. Nobody has decided against those.
func (s *scan) findMovedAside(lost map[syncnames.ID]bool) error {
	missing := map[string]map[syncnames.ID]int64{} // by class, with the time of the recorded version
	for _, k := range s.keys {
		if class := k.id.Class(); k.verdict >= removedByHand && !k.purged {
			if missing[class] == nil {
				missing[class] = map[syncnames.ID]int64{}
			}
			missing[class][k.id] = k.file.time
		}
	}
	for class, times := range missing {
		err := s.store.Dir.WalkAside(class, func(_ *disk.Dir, f disk.Folder, entries []disk.Entry) error {
			for _, e := range entries {
				if e.Role != disk.VersionFile {
					continue
				}
				id := syncnames.Of(class, f.Key(e.Segment).Name)
				if recorded, ok := times[id]; ok && e.Time >= recorded {
					lost[id] = true
				}
			}
			return s.ctx.Err()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// renameCopy gives a clone or a restored store a name of its own, since the original may live on. Otherwise a
// peer's journal would take what one of them has read for what both have.
func (s *scan) renameCopy(u *update) error {
	top := s.top()
	if top.number == 0 {
		return nil
	}
	origin, info, err := s.store.Dir.Provenance(top.file())
	if err == nil && (origin != disk.Own || !top.file().Untouched(info) || s.history.diverged) {
		u.name, u.changed = rand.Text(), true
	}
	return vfs.Ignore(err, fs.ErrNotExist) // the next load notices that the state has gone
}

func (s savedSegment) file() disk.Version {
	return disk.Version{Key: disk.Key{Class: s.version.Class, Name: s.version.Key}, Time: s.version.Time.UnixNano(), Ext: s.version.Ext}
}
