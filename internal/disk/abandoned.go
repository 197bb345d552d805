package disk

import "sync"

// abandoned is the temporary files that this live writer no longer needs but has
// not removed. GC treats them as it does a dead writer's.
type abandoned struct {
	mu    sync.Mutex
	names map[string]bool
	news  bool
}

// Abandon leaves a temporary file to GC.
func (d *Dir) Abandon(temp string) {
	a := &d.abandoned
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.names == nil {
		a.names = map[string]bool{}
	}
	a.names[temp], a.news = true, true
}

// HasAbandoned reports whether any file was abandoned since it was last called.
func (d *Dir) HasAbandoned() (news bool) {
	a := &d.abandoned
	a.mu.Lock()
	defer a.mu.Unlock()
	news, a.news = a.news, false
	return news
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
