package projection

import (
	"time"
)

// checkpoint is the stored record of a projection's progress.
type checkpoint struct {
	Name string `json:"name"`
	progress
	UpdatedAt time.Time `json:"updated_at"`
	Stored    bool      `json:"stored,omitempty"`    // it keeps state in the store
	Dropped   bool      `json:"dropped,omitempty"`   // an erasure removed that state
	Leftovers bool      `json:"leftovers,omitempty"` // other generations may remain
	Unused    bool      `json:"unused,omitempty"`    // Apply has never been called
	Marked    bool      `json:"marked,omitempty"`    // its next run must rebuild it
	Rebuild   *rebuild  `json:"rebuild,omitempty"`
	// SkipTrimmed is the setting of the projection that ran last.
	SkipTrimmed bool `json:"skip_trimmed,omitempty"`
	// FilterSince is the start of that projection's filter, in Unix seconds.
	FilterSince int64 `json:"filter_since,omitempty"`
	// Replaced has the latest filters that were given up at the current Version.
	Replaced []definition `json:"replaced,omitempty"`

	exists  bool
	written time.Time // the time of its version
}

// progress describes one generation of a projection's state.
type progress struct {
	Position   int64 `json:"position"`
	Generation int64 `json:"generation"`
	Erasures   int64 `json:"erasures"` // the journal's count when it was begun
	definition
	Checksum uint64 `json:"checksum,omitempty,string"` // of the entries up to Position; zero if not known
	Declared bool   `json:"declared,omitempty"`        // set by SetCheckpoint, so any definition fits
	Outdated bool   `json:"outdated,omitempty"`        // it went on although its filter or entries had changed
}

type rebuild struct {
	progress
	Since time.Time `json:"since,omitzero"`
	Reset bool      `json:"reset"` // Reset has finished
}

// Building returns the generation that entries are applied to.
func (c *checkpoint) Building() *progress {
	if c.Rebuild != nil {
		return &c.Rebuild.progress
	}
	return &c.progress
}
