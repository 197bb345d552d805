package catalog

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

const (
	maxEvents  = 1 << 17
	eventDelay = 20 * time.Millisecond
)

// eventQueue delivers file-system events in batches. Most events come from the store's own writes, and
// must not slow those down.
type eventQueue struct {
	meta    string // the prefix of the log files' paths
	ready   chan struct{}
	quit    chan struct{}
	running sync.WaitGroup

	mu     sync.Mutex
	events []vfs.Event
	feeds  []*subscription // to wake when the log is written
}

func (q *eventQueue) add(e vfs.Event) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if strings.HasPrefix(e.Path, q.meta) {
		for _, feed := range q.feeds {
			feed.wake()
		}
		return
	}
	if len(q.events) == maxEvents {
		q.events = []vfs.Event{{Op: vfs.Lost}}
	}
	q.events = append(q.events, e)
	if len(q.events) == 1 {
		signal(q.ready)
	}
}

func (q *eventQueue) run(take func([]vfs.Event)) {
	for {
		select {
		case <-q.quit:
			return
		case <-q.ready:
		}
		select {
		case <-q.quit:
			return
		case <-time.After(eventDelay):
		}
		q.mu.Lock()
		events := q.events
		q.events = nil
		q.mu.Unlock()
		for batch := range slices.Chunk(events, 256) { // so that reads get their turn
			take(batch)
		}
	}
}

func (q *eventQueue) stop() {
	close(q.quit)
	q.running.Wait()
}
