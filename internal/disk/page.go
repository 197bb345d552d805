package disk

import (
	"sync/atomic"

	"github.com/fsjournal/fsjournal/internal/shm"
)

const pageFile = "page"

// Page is the memory that all processes of a store share. It is never flushed
// and proves nothing unless a writer has set it up since the machine started.
// A process may die between any two stores to it.
type Page struct {
	// Applied is the log position up to which every file has its name, or is deferred. Each read
	// loads it, so it shares its cache line only with words that seldom change.
	Applied  *Position
	Session  shm.Word[uint64] // changes whenever a writer has opened the store
	Settings shm.Word[uint64] // changes with the retention settings
	Salt     shm.Word[uint64] // opens each record of this store's log

	LongerExpiries shm.Word[uint64] // rises before a class's expiry is lengthened

	Tail        shm.Word[uint64] // where the next record goes
	Flushed     *Position        // the position up to which the log is durable
	LastTime    shm.Word[int64]  // no later write gets this time or an earlier one
	LostRecords shm.Word[uint64] // counts the times that unflushed records were given up

	// Each of these is set during a step and cleared by its success. Whoever
	// takes the step's lock and finds it set knows of a death or a failure.
	Appending, Flushing, FlushingFiles shm.Flag

	ApplyFailed shm.Flag // a committed file could not be named

	// Deferred files are pending in the applied records after Made.
	Made         shm.Word[uint64]
	Making       shm.Word[uint64] // up to here, some pending files may exist
	LastDeferred shm.Word[uint64] // where the last record with a deferred file ends
	Recovered    shm.Word[uint64] // up to here, any small value counts as deferred
	MakingFailed shm.Flag

	Begun       shm.Word[uint32]     // the newest generation that the head announces
	Retired     shm.Word[uint32]     // the newest generation whose files are all durable
	Suspect     shm.Word[uint32]     // the newest generation whose files a failed flush may have hit
	HeadSeq     shm.Word[uint64]     // the number of the newest durable head
	SealedTime  shm.Word[int64]      // LastTime when the last generation was sealed
	RetiredTime shm.Word[int64]      // the same for generation Retired
	Ends        [16]shm.Word[uint64] // where recent generations ended
	LogSizes    [2]shm.Word[int64]

	GCHorizon         shm.Word[int64]  // no version that GC removed was current at this time or later
	TombstoneRemovals shm.Word[uint64] // rises before a tombstone is removed
	FolderRemovals    shm.Word[uint64] // rises after a folder is removed
	Leases            shm.Word[uint64] // rises after a lease is taken or removed

	health healthWords

	// Joins counts the writers that have opened the store. The nth is in RecentJoins, at n modulo its length.
	Joins       shm.Word[uint64]
	RecentJoins [128]Join
}

// Join records that a writer has opened the store.
type Join struct {
	ID   shm.Word[uint64] // a random number
	Tail shm.Word[uint64] // of the log, once the join was counted
}

// Position is a log position that formats 1 and 2 keep at different offsets.
//
// A reader of the first release holds no lock, so a migration cannot wait for it. A writer
// therefore leaves positions at the old offsets that lead to no record. That reader then
// drops what it knows, and fails to list any folder, where it would otherwise misread format 2.
type Position struct {
	word, format1 shm.Word[uint64]
	moved         uint64      // what format1 holds once word counts
	hasMoved      atomic.Bool // this process has seen that
}

// nowhere is the start of a generation that no log reaches.
const nowhere = 0xffff_fff0 << 32

// Load returns the position, also beside a writer of the first release.
func (p *Position) Load() uint64 {
	if !p.hasMoved.Load() {
		if old := p.format1.Load(); old != p.moved {
			return old
		}
		p.hasMoved.Store(true)
	}
	return p.word.Load()
}

// Store sets the position.
func (p *Position) Store(pos uint64) {
	p.word.Store(pos)
	p.format1.Store(p.moved)
}

// pageIn lays the page out. The offsets are a part of the format, since processes of
// different releases may have one store open.
func pageIn(r *shm.Region) Page {
	u32, u64, i64 := shm.WordAt[uint32], shm.WordAt[uint64], shm.WordAt[int64]
	p := Page{
		Applied: &Position{word: u64(r, 32), format1: u64(r, 0), moved: nowhere}, Session: u64(r, 8), Settings: u64(r, 16), Salt: u64(r, 24),
		Tail: u64(r, 64), Flushed: &Position{word: u64(r, 2040), format1: u64(r, 72), moved: nowhere + 1024}, LastTime: i64(r, 80), LostRecords: u64(r, 88),
		Appending: shm.FlagAt(r, 96), Flushing: shm.FlagAt(r, 100), FlushingFiles: shm.FlagAt(r, 104), ApplyFailed: shm.FlagAt(r, 108),
		Begun: u32(r, 112), Retired: u32(r, 116), Suspect: u32(r, 120),
		HeadSeq: u64(r, 128), SealedTime: i64(r, 136), RetiredTime: i64(r, 144),
		LogSizes:  [2]shm.Word[int64]{i64(r, 280), i64(r, 288)},
		GCHorizon: i64(r, 296), TombstoneRemovals: u64(r, 312), FolderRemovals: u64(r, 320), Leases: u64(r, 328),
		Joins: u64(r, 40), LongerExpiries: u64(r, 48), health: healthWordsAt(r, 1024),
		Made: u64(r, 448), Making: u64(r, 456), LastDeferred: u64(r, 464), Recovered: u64(r, 472), MakingFailed: shm.FlagAt(r, 480),
	}
	for i := range p.Ends {
		p.Ends[i] = u64(r, 152+8*i)
	}
	for i := range p.RecentJoins {
		p.RecentJoins[i] = Join{u64(r, 2048+16*i), u64(r, 2056+16*i)}
	}
	return p
}
