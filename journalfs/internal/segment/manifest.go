package segment

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/journalfs/internal/packindex"

	"github.com/fsjournal/fsjournal/persist"
)

// The keys and folders of the journal's class.
const (
	ManifestKey       = "manifest"
	ErasedKey         = "erased"
	MaintenanceKey    = "maintenance" // only ever locked, by packing, erasure and trimming
	RecentFolder      = "recent/"
	PacksFolder       = "packs/"
	IndexFolder       = "index/"
	CheckpointsFolder = "projections/"
	TrimmedFolder     = "trimmed/"
	PeersFolder       = "peers/"
)

// The constants of the file format.
const (
	FormatVersion  = 1
	LinesExt       = "jsonl"
	IndexExt       = "idx"
	KeysExt        = "keys"
	StateSuffix    = ".state" // of the class that holds projections' state
	MaxClass       = 64 - len(StateSuffix)
	MaxPackEntries = packindex.MaxRows
	MaxPackBytes   = 32 << 20
)

// Manifest says which packs make up the journal. Every write checks its version.
type Manifest struct {
	Format   int        `json:"format"`
	Through  int64      `json:"through"`           // recent files hold the positions after this
	Reached  int64      `json:"reached,omitempty"` // the recent files went at least this far
	Erasures int64      `json:"erasures"`          // how many there have been
	Erased   int        `json:"erased"`            // how many digests they left
	Salt     string     `json:"salt,omitempty"`
	Packs    []PackInfo `json:"packs"`
	// ErasedSum changes with the digests, also when their number does not.
	ErasedSum uint64 `json:"erased_sum,omitempty,string"`
	// Erasing says that another journal's erasure has begun here, and that files may still hold the member.
	Erasing bool `json:"erasing,omitempty"`
	// Copies has digests of the paths of the files that keep that erasure from finishing.
	Copies  []string `json:"copies,omitempty"`
	Trimmed Trimmed  `json:"trimmed,omitzero"`
}

// PackInfo is a pack's row in the manifest.
type PackInfo struct {
	Name    string `json:"name"`
	First   int64  `json:"first"`
	Last    int64  `json:"last"`
	Entries int    `json:"entries"`
	Bytes   int64  `json:"bytes"`
}

// RecentKey names the recent file that starts at a position.
func RecentKey(first int64) string { return fmt.Sprintf("%s%012d", RecentFolder, first) }

// PackName names a pack. It includes the number of erasures, so a name is never reused for other entries.
func PackName(first, last, erasures int64) string {
	return fmt.Sprintf("%012d-%012d%s", first, last, erasureSuffix(erasures))
}

func erasureSuffix(erasures int64) string {
	if erasures == 0 {
		return ""
	}
	return fmt.Sprintf("-e%d", erasures)
}

// IsStaged reports whether a pack's or index's key was written for an erasure
// that has not taken effect.
func (m *Manifest) IsStaged(key string) bool {
	return strings.HasSuffix(key, erasureSuffix(m.Erasures+1))
}

// ParseManifest decodes and checks a manifest. An absent one describes an empty journal.
func (k *Keyspace) ParseManifest(o persist.Object) (Manifest, error) {
	if !o.Exists() {
		return Manifest{Format: FormatVersion}, nil
	}
	var m Manifest
	path := k.DB.Path(o.Version)
	err := json.Unmarshal(o.Data, &m)
	if m.Format > FormatVersion {
		return m, fmt.Errorf("%s: the journal has format %d, and this program knows only format %d", path, m.Format, FormatVersion)
	}
	if err != nil {
		return m, Damaged(path, "%v", err)
	}
	if m.Format != FormatVersion || m.Through < 0 || !m.Trimmed.isValid(&m) {
		return m, Damaged(path, "not the manifest of a journal")
	}
	last := m.Trimmed.Through
	for _, p := range m.Packs {
		if p.First <= last || p.Last < p.First || p.Last > m.Through || p.Entries < 1 || p.Entries > MaxPackEntries {
			return m, Damaged(path, "pack %q is out of order or of an impossible size", p.Name)
		}
		last = p.Last
	}
	return m, nil
}

// EntriesKey matches the keys of packs and of recent files.
var EntriesKey = disk.JournalEntriesKey
