package disk

import "sync"

// abandoned is the temporary files that this live writer no longer needs but has
// not removed. GC treats them as it does a dead writer's.
type abandoned struct {
	mu         sync.Mutex
	names      map[string]bool
	unreported bool
}

func (a *abandoned) has(temp string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.names[temp]
}

func (a *abandoned) forget(temp string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.names, temp)
}
