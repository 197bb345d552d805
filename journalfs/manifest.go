package journalfs

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/fsjournal/fsjournal/persist"
)

// The keys and folders of the journal's class.
const (
	manifestKey       = "manifest"
	erasedKey         = "erased"
	maintenanceKey    = "maintenance" // only ever locked, by packing and erasure
	recentFolder      = "recent/"
	packsFolder       = "packs/"
	indexFolder       = "index/"
	checkpointsFolder = "projections/"
)

const (
	formatVersion = 1
	linesExt      = "jsonl"
	indexExt      = "idx"
)

// manifest says which packs make up the journal. Every write checks its version.
type manifest struct {
	Format   int        `json:"format"`
	Through  int64      `json:"through"`           // recent files hold the positions after this
	Reached  int64      `json:"reached,omitempty"` // the recent files went at least this far
	Erasures int64      `json:"erasures"`          // how many there have been
	Erased   int        `json:"erased"`            // how many digests they left
	Salt     string     `json:"salt,omitempty"`
	Packs    []packInfo `json:"packs"`
}

type packInfo struct {
	Name    string `json:"name"`
	First   int64  `json:"first"`
	Last    int64  `json:"last"`
	Entries int    `json:"entries"`
	Bytes   int64  `json:"bytes"`
}

func recentKey(first int64) string { return fmt.Sprintf("%s%012d", recentFolder, first) }

// packName includes the count of erasures, so that a name never comes to mean
// other entries than it did.
func packName(first, last, erasures int64) string {
	return fmt.Sprintf("%012d-%012d%s", first, last, erasureSuffix(erasures))
}

func erasureSuffix(erasures int64) string {
	if erasures == 0 {
		return ""
	}
	return fmt.Sprintf("-e%d", erasures)
}

// isStaged reports whether a pack's or index's key was written for an erasure
// that has not taken effect.
func (m *manifest) isStaged(key string) bool {
	return strings.HasSuffix(key, erasureSuffix(m.Erasures+1))
}

func (j *Journal) parseManifest(o persist.Object) (manifest, error) {
	if !o.Exists() {
		return manifest{Format: formatVersion}, nil
	}
	var m manifest
	path := j.db.Path(o.Version)
	err := json.Unmarshal(o.Data, &m)
	if m.Format > formatVersion {
		return m, fmt.Errorf("%s: the journal has format %d, and this program knows only format %d", path, m.Format, formatVersion)
	}
	if err != nil {
		return m, damaged(path, "%v", err)
	}
	if m.Format != formatVersion || m.Through < 0 {
		return m, damaged(path, "not the manifest of a journal")
	}
	var last int64
	for _, p := range m.Packs {
		if p.First <= last || p.Last < p.First || p.Last > m.Through || p.Entries < 1 || p.Entries > maxPackEntries {
			return m, damaged(path, "pack %q is out of order or of an impossible size", p.Name)
		}
		last = p.Last
	}
	return m, nil
}

// storeJSON adds one of the journal's own records to a batch.
func storeJSON[T manifest | checkpoint](b *persist.Batch, class, key string, record *T, opts ...persist.WriteOption) error {
	data, err := json.Marshal(record)
	if err == nil {
		b.Store(class, key, json.RawMessage(append(data, '\n')), opts...)
	}
	return err
}
