package crashtest

import (
	"fmt"
	"sync"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
)

// Workload is one run of some operations, with the model that checks them.
type Workload interface {
	// Run performs the operations and closes what it opened. An error means
	// that a promise was broken.
	Run(m *Machine) error
	// Expect returns a plan that opens the store after a crash, and checks what has been promised so
	// far. It is called from any goroutine while the disk is locked, so it must not wait for an
	// operation.
	Expect() Plan
}

// Plan makes a fresh Workload.
type Plan func() Workload

// Check is a [Workload] that only verifies. If it is itself interrupted, the same check must pass
// afterwards.
type Check func(m *Machine) error

// Run implements [Workload].
func (c Check) Run(m *Machine) error { return c(m) }

// Expect implements [Workload].
func (c Check) Expect() Plan { return func() Workload { return c } }

// StoreDir is where a [Machine] keeps its store, from the disk's root. Both
// folders are new on the first run.
const StoreDir = "data/store"

// Machine is the computer that a [Workload] runs on.
type Machine struct {
	Disk  *simfs.Disk
	Fault Fault // the one that this run injects, if any

	hook     simfs.Hook
	endFault func() // nil unless a fault is being injected

	mu        sync.Mutex
	processes []*simfs.Process
}

// Start starts a simulated process, and returns its path to the store.
func (m *Machine) Start() (dir string) { return m.StartProcess().Path(StoreDir) }

// StartProcess is Start for a workload that kills the process itself, or has
// hooks of its own. Those run before the trial's.
func (m *Machine) StartProcess(hooks ...simfs.Hook) *simfs.Process {
	p := m.Disk.Start(func(c simfs.Call) error {
		for _, hook := range hooks {
			if err := hook(c); err != nil {
				return err
			}
		}
		if m.hook == nil {
			return nil
		}
		return m.hook(c)
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	m.processes = append(m.processes, p)
	return p
}

// Faulty reports whether calls may fail. If not, neither may operations.
func (m *Machine) Faulty() bool {
	// Each open handle reports a silent fault once, at its next flush, however late that is.
	return m.endFault != nil || m.Fault.Silent
}

// Mend ends the injected fault. A workload calls it before its last steps, to
// show that a store that stayed open works again.
func (m *Machine) Mend() {
	if m.endFault != nil {
		m.endFault()
		m.endFault = nil
	}
}

func (m *Machine) run(w Workload) error {
	err := Guard(func() error { return w.Run(m) })
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.processes {
		if n := p.Handles(); n > 0 && err == nil {
			err = fmt.Errorf("%d handles were left open", n)
		}
		p.Exit()
	}
	return err
}
