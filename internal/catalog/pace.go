package catalog

import (
	"strings"
	"sync"
)

// stepsPerHold is how many entries or folders long work visits each time that it
// has the catalog's lock.
const stepsPerHold = 1024

// pacer holds the catalog's lock for long work, and lets others have it at
// intervals. Anything may change during a call of step. A range over a map may go
// on regardless: it still visits every element that stays.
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
	names := f.sorted[everyName]
	if names == nil || prefix == "" {
		for name, e := range f.entries {
			if strings.HasPrefix(name, prefix) {
				visit(e)
			}
			p.step()
		}
		return
	}
	for at := (cursor{prefix: prefix}); ; p.yield() {
		left := stepsPerHold
		at.scan(names, func(e *entry) bool {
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
