package retry

import (
	"sync/atomic"
	"time"
)

// LongWait is how long a wait lasts before it is reported.
const LongWait = 2 * time.Second

var reporter atomic.Pointer[func(cause error)]

// OnLongWait has tell called once for each long wait of this process, from any goroutine. It is for
// the command, and holds for the whole process because opening and closing a store take no context.
func OnLongWait(tell func(cause error)) { reporter.Store(&tell) }

// ReportsLongWaits reports whether [OnLongWait] has been called.
func ReportsLongWaits() bool { return reporter.Load() != nil }

// ReportIfLong reports a wait that does not use [While], unless the timer is stopped in time.
func ReportIfLong(cause error) *time.Timer { return time.AfterFunc(LongWait, func() { report(cause) }) }

func report(cause error) {
	if tell := reporter.Load(); tell != nil {
		(*tell)(cause)
	}
}
