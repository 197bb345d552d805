package catalog

import (
	"context"
	"strings"
	"sync"
)

// stepsPerHold is how many entries or folders a long scan visits before it releases the catalog's
// lock.
const stepsPerHold = 1024

// pacer holds the catalog's lock during a long scan, and releases it at intervals. Anything may change
// during a call of step. A range over a map can continue, since it still visits every element that
// stays.
type pacer struct {
	sync.Locker
	c     *Catalog
	steps int
}

func (c *Catalog) lockPaced(lock sync.Locker) *pacer {
	lock.Lock()
	return &pacer{Locker: lock, c: c}
}

func (p *pacer) step() {
	p.steps++
	if p.steps%stepsPerHold == 0 {
		p.yield()
	}
}

func (p *pacer) yield() {
	p.Unlock()
	defer p.Lock()
	if p.c.onYield != nil {
		p.c.onYield()
	}
}

// eachEntry visits the entries of f whose names have a prefix. If f is sorted it
// looks at no others. An entry that changes meanwhile may be missed or outdated.
func (p *pacer) eachEntry(f *folder, prefix string, visit func(*entry)) {
	if f.stored == nil && (f.sorted[everyName] == nil || prefix == "") {
		for name, e := range f.entries {
			if strings.HasPrefix(name, prefix) {
				visit(e)
			}
			p.step()
		}
		return
	}
	// If a listing has replaced the entries, these go on with the old ones, as a range over a map does.
	names := &folder{sorted: f.sorted}
	if f.stored != nil {
		names = f
	}
	for at := (cursor{prefix: prefix}); names.ordered(everyName); p.yield() {
		left := stepsPerHold
		names.scan(everyName, at, func(e *entry) bool {
			visit(e)
			left--
			if left == 0 {
				at.set, at.from = true, e.name
			}
			return left > 0
		})
		if left > 0 {
			return
		}
	}
}

// subfolders returns the names that have a prefix, among f's subfolders and its removed subfolders
// that still have entries.
func (p *pacer) subfolders(f *folder, prefix string) map[string]bool {
	segments := map[string]bool{} // one may vanish, or come back, meanwhile
	if prefix != "" && f.sorted[everyName] != nil && len(f.subfolders) > stepsPerHold {
		p.eachEntry(f, prefix, func(e *entry) {
			if e.subfolder() {
				segments[e.segment()] = true
			}
		})
	} else {
		for segment := range f.subfolders {
			if strings.HasPrefix(segment, prefix) {
				segments[segment] = true
			}
			p.step()
		}
	}
	for segment := range f.vanished {
		if child := f.children[segment]; child != nil && len(child.entries) > 0 && strings.HasPrefix(segment, prefix) {
			segments[segment] = true
		}
		p.step()
	}
	return segments
}

// await waits until another goroutine's work is done, or ctx ends.
func await(ctx context.Context, done <-chan struct{}) {
	select {
	case <-done:
	case <-ctx.Done():
	}
}
