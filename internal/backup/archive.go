package backup

import (
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/retention"
	"github.com/fsjournal/fsjournal/internal/store"
)

// archiveVersion numbers the layout of an archive, which docs/format.md describes.
const archiveVersion = 1

// The members of an archive that are not copies of a store's files.
var (
	formatMember  = metaName(disk.FormatFile)
	headerMember  = metaName("archive.json")
	removedMember = metaName("removed")
	listMember    = metaName(disk.BackupList)
	trailerMember = metaName("archive.end")
)

// isCopiedMeta reports whether a file of the [disk.MetaFolder] goes from a store to its copies.
func isCopiedMeta(name string) bool {
	return name == metaName(retention.ClockFile) || name == metaName(idFile)
}

// The format file comes first and last in an archive. So tar leaves a store that refuses to open,
// unless it gets to the end.
const (
	firstFormat = store.Unfinished + "\n"
	lastFormat  = disk.Format + "\n"
)

// The trailer has the two times of a [wal.Past], and then the checksum of all of the archive up to there.
const (
	trailerTimes     = "%020d %020d\n"
	trailerTimesSize = 42
	trailerSum       = "%08x\n"
	trailerSumSize   = 9
)

// header says what an archive holds. The fields after Time are only for a continuous backup.
type header struct {
	Version int       `json:"archive"`
	Format  string    `json:"format"`
	Time    time.Time `json:"time"`

	Name     string `json:"name,omitzero"`     // of the state that the archive leads to
	Previous string `json:"previous,omitzero"` // of the state that an increment starts from
	Origin   string `json:"origin,omitzero"`   // the name of the backup's first state, which may have been pruned
	Store    string `json:"store,omitzero"`    // see [idOf]
	Path     string `json:"path,omitzero"`
	// Running is how long followers had run in the folder. It does not depend on the date.
	Running time.Duration `json:"running,omitzero"`
}

func (h header) isBase() bool { return h.Previous == "" }
