package crashtest

import (
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
)

// Fault is a way for calls to fail.
type Fault struct {
	Name string
	Err  error
	Hits func(simfs.Op) bool // which calls can fail so
	// Lasting fails every such call from the first on, until [Machine.Mend].
	Lasting bool
	// Evict drops what a failed flush left unwritten, before the next call.
	Evict bool
	// Silent fails no call. The disk loses all unflushed data just before it instead.
	Silent bool
}

// Faults returns every kind of fault, both once and lasting.
func Faults() []Fault {
	byPath := ops(simfs.Open, simfs.OpenRW, simfs.Create, simfs.CreateNameless, simfs.List, simfs.SyncFile, simfs.SyncDir, simfs.SyncAll)
	naming := ops(simfs.Link, simfs.Rename, simfs.Replace, simfs.Mkdir)
	writing := func(op simfs.Op) bool { return op == simfs.Write || op.Flushes() }
	var faults []Fault
	for _, f := range []Fault{
		{Name: "EIO", Err: syscall.EIO, Hits: func(simfs.Op) bool { return true }},
		{Name: "EIO of flushes", Err: syscall.EIO, Hits: simfs.Op.Flushes},
		{Name: "EIO of flushes, with eviction", Err: syscall.EIO, Hits: simfs.Op.Flushes, Evict: true},
		{Name: "EIO half way", Err: simfs.Partly(syscall.EIO), Hits: writing},
		{Name: "ENOSPC", Err: syscall.ENOSPC, Hits: either(writing, naming, ops(simfs.Create, simfs.CreateNameless))},
		{Name: "EMFILE", Err: syscall.EMFILE, Hits: either(byPath, ops(simfs.NewWatcher))},
		{Name: "EACCES", Err: syscall.EACCES, Hits: either(byPath, naming, ops(simfs.Remove, simfs.RemoveDir, simfs.Stat, simfs.Watch))},
	} {
		faults = append(faults, f, Fault{Name: f.Name + " from then on", Err: f.Err, Hits: f.Hits, Lasting: true, Evict: f.Evict})
	}
	changing := either(simfs.Op.Changes, simfs.Op.Flushes)
	return append(faults,
		Fault{Name: "EIO that another program hears first", Err: syscall.EIO, Hits: changing, Silent: true},
		Fault{Name: "EIO that another program hears first, with eviction", Err: syscall.EIO, Hits: changing, Silent: true, Evict: true})
}

func ops(list ...simfs.Op) func(simfs.Op) bool {
	set := map[simfs.Op]bool{}
	for _, op := range list {
		set[op] = true
	}
	return func(op simfs.Op) bool { return set[op] }
}

func either(tests ...func(simfs.Op) bool) func(simfs.Op) bool {
	return func(op simfs.Op) bool {
		for _, test := range tests {
			if test(op) {
				return true
			}
		}
		return false
	}
}

// injector lets a number of calls succeed, and then injects its fault.
type injector struct {
	fault   Fault
	moments atomic.Int64 // counts the calls before which the run could crash

	mu     sync.Mutex
	left   int
	first  string
	mended bool
}

func (in *injector) hook(c simfs.Call) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.mended || !in.fault.Hits(c.Op) {
		return nil
	}
	in.left--
	if in.left == -1 {
		in.first = fmt.Sprint(c, " (", Caller(c), ")")
	} else if in.first == "" || !in.fault.Lasting {
		return nil
	}
	return in.fault.Err
}

// firstFailure describes the first call that failed, if one has.
func (in *injector) firstFailure() string {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.first
}

func (in *injector) endFault() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.mended = true
}
