// Package diskmap is a sorted map of strings for one job, which may be larger than memory.
//
// A small map makes no file. A large one keeps most of its entries in sorted files in the system's
// temporary folder. Nothing outlives Close, nor, where an open file can be unlinked, the process.
// What that folder has no room for stays in memory, so that a job can still run on a full disk.
package diskmap

import (
	"cmp"
	"slices"
	"strings"
)

const (
	defaultLimit  = 2 << 20
	entryOverhead = 64 // about what a Go map takes for two strings
)

// Map is not safe for concurrent use. The zero Map is empty.
type Map struct {
	limit  int // of recent, in bytes; zero means the default
	recent map[string]string
	bytes  int
	tables []*table // oldest and largest first
}

type entry struct{ key, value string }

// Put copies an entry in, and replaces any that has its key. It must not be called while a cursor is in use.
func (m *Map) Put(key, value string) error {
	if m.recent == nil {
		m.recent = map[string]string{}
	}
	m.recent[strings.Clone(key)] = strings.Clone(value)
	m.bytes += len(key) + len(value) + entryOverhead
	if m.bytes < cmp.Or(m.limit, defaultLimit) {
		return nil
	}
	return m.spill()
}

// spill writes the recent entries to a table, together with the tables that are no larger. So the
// number of tables, and of the times that an entry is written, is logarithmic.
func (m *Map) spill() error {
	kept, merged := len(m.tables), &table{spills: 1}
	for kept > 0 && m.tables[kept-1].spills <= merged.spills {
		kept--
		merged.spills += m.tables[kept].spills
	}
	if err := merged.fill(m.cursorFrom(kept)); err != nil {
		merged.close()
		return err
	}
	for _, t := range m.tables[kept:] {
		t.close()
	}
	m.tables = append(slices.Delete(m.tables, kept, len(m.tables)), merged)
	clear(m.recent)
	m.bytes = 0
	return nil
}

// Get returns a key's value. It is quickest for keys that are asked for in order.
func (m *Map) Get(key string) (value string, found bool, err error) {
	value, found = m.recent[key]
	for i := len(m.tables) - 1; i >= 0 && !found && err == nil; i-- {
		value, found, err = m.tables[i].get(key)
	}
	return value, found, err
}

// Has reports whether the map has a key.
func (m *Map) Has(key string) (bool, error) {
	_, found, err := m.Get(key)
	return found, err
}

// Each calls visit with the entries in byte order of their keys, until that fails.
func (m *Map) Each(visit func(key, value string) error) error {
	c := m.Cursor()
	for c.Next() {
		if err := visit(c.Key, c.Value); err != nil {
			return err
		}
	}
	return c.Err
}

// Close empties the map, and frees its files.
func (m *Map) Close() {
	for _, t := range m.tables {
		t.close()
	}
	*m = Map{limit: m.limit}
}

// Cursor reads a map in byte order of its keys.
type Cursor struct {
	Key, Value string
	Err        error // why Next has returned false, unless it has reached the end

	sources []source // oldest first
}

// source is what a cursor has yet to read of a table, or of the recent entries.
type source struct {
	entries []entry
	table   *table
	blocks  []block // that follow the entries
}

// Cursor returns a cursor before the first entry.
func (m *Map) Cursor() *Cursor { return m.cursorFrom(0) }

func (m *Map) cursorFrom(firstTable int) *Cursor {
	c := new(Cursor)
	for _, t := range m.tables[firstTable:] {
		c.sources = append(c.sources, source{table: t, blocks: t.blocks})
	}
	recent := make([]entry, 0, len(m.recent))
	for key, value := range m.recent {
		recent = append(recent, entry{key, value})
	}
	slices.SortFunc(recent, func(a, b entry) int { return strings.Compare(a.key, b.key) })
	c.sources = append(c.sources, source{entries: recent})
	return c
}

// SkipTo passes over the entries before a key, without reading them.
func (c *Cursor) SkipTo(key string) {
	for i := 0; i < len(c.sources) && c.Err == nil; i++ {
		s := &c.sources[i]
		if at := blockOf(s.blocks, key); at >= 0 {
			s.entries, c.Err = s.table.read(s.blocks[at])
			s.blocks = s.blocks[at+1:]
		}
		at, _ := search(s.entries, key)
		s.entries = s.entries[at:]
	}
}

// Next moves to the next entry, and reports whether there is one.
func (c *Cursor) Next() (found bool) {
	for i := 0; i < len(c.sources) && c.Err == nil; i++ {
		s := &c.sources[i]
		if len(s.entries) == 0 && len(s.blocks) > 0 {
			s.entries, c.Err = s.table.read(s.blocks[0])
			s.blocks = s.blocks[1:]
		}
		if len(s.entries) > 0 && (!found || s.entries[0].key <= c.Key) {
			c.Key, c.Value, found = s.entries[0].key, s.entries[0].value, true
		}
	}
	for i := range c.sources {
		if s := &c.sources[i]; len(s.entries) > 0 && s.entries[0].key == c.Key {
			s.entries = s.entries[1:]
		}
	}
	return found && c.Err == nil
}
