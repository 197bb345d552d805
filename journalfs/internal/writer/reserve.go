package writer

import "github.com/fsjournal/fsjournal/journalfs/internal/segment"

// keepReserve asks the store to reserve the space that one step of an erasure or a trim needs on a full disk. A
// failure is only logged.
func (pk *Packer) keepReserve(m *segment.Manifest, recent []*segment.RecentFile) {
	const (
		block         = 4096
		otherFiles    = 8 * block // the manifest, a checkpoint, locks and folders
		indexPerEntry = 48
		digestLine    = 2*int64(len(segment.Digest{})) + 1
		markLine      = digestLine + 40 // with a salt and a time
		perEntry      = indexPerEntry + digestLine
		manifestRow   = 128
		roundTo       = 128 << 10 // so that few appends change it
	)
	var size int64
	for _, p := range m.Packs {
		size = max(size, p.Bytes+int64(p.Entries)*perEntry)
	}
	for _, r := range recent {
		size += int64(len(r.Data)) + int64(len(r.Entries))*perEntry + block // the block is for its tombstone
	}
	if files := m.Trimmed.Files; len(files) > 0 {
		size += int64(files[len(files)-1].Entries) * (segment.KeyRecordSize + 1) // a trim adds to the last
	}
	size += int64(m.Erased)*markLine + int64(len(m.Packs)+len(m.Trimmed.Files))*manifestRow + otherFiles
	size += roundTo - size%roundTo
	if size <= pk.reserved.Load() || pk.DB.ReadOnly() {
		return
	}
	pk.reserved.Store(size)
	if err := pk.DB.Reserve(size); err != nil {
		pk.DB.Logger().Warn("journal: cannot reserve room for an erasure", "class", pk.Class, "error", err)
	}
}
