// Package gc says which versions garbage collection keeps, and what a pass has done.
//
// GC removes versions that newer ones have replaced. It never waits for a reader or a
// lock holder: a file in use stays for a later pass. A pass may be cut off at any point
// without changing what any key holds.
//
// An open store runs GC in the background, and on request through persist.DB.GC. The
// code of a pass is in internal/collector.
package gc

import (
	"errors"
	"time"
)

// Retention says which versions of a class's keys are kept. A version stays if
// any of Versions, For and All keeps it. The zero value keeps the newest only.
type Retention struct {
	Versions int           // keep this many of the newest; a tombstone counts as one
	For      time.Duration // keep a version this long after it was superseded
	All      bool          // keep everything

	// Expire makes a key absent this long after its last write. GC then removes
	// all its versions, whatever the other fields say.
	Expire time.Duration
	// Permanent rules out Expire for good. The journal sets it on its class.
	Permanent bool
}

// ErrRetention means that a [Retention] is not allowed.
var ErrRetention = errors.New("invalid retention")

// Report is what a pass did.
type Report struct {
	Versions  int   // versions and tombstones removed
	Bytes     int64 // their size
	Aside     int   // of those, files that a person may have edited, and that went to .fsjournal/aside
	Leftovers int   // temporary files of dead writers, and unused lock files, removed
	Skipped   int   // keys with garbage that must wait: it is in use, or was just replaced by hand
}
