// Package kv gives fsjournal, its peers and the machine's limits one interface.
//
// Unless its comment says otherwise, each store has made a write durable when
// the call returns, and is set up for the most speed that allows.
package kv

import (
	"strconv"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
)

// Store is what every contestant can do. It is safe for concurrent use.
type Store interface {
	Put(key string, value []byte) error
	// Get returns bytes that the caller may keep, and an error for an absent key.
	Get(key string) ([]byte, error)
	Close() error
}

// Pair is a key and its value.
type Pair struct {
	Key   string
	Value []byte
}

// Database is a Store with atomic batches and ordered keys.
type Database interface {
	Store
	PutAll([]Pair) error
	// Keys returns those with a prefix, in order.
	Keys(prefix string) ([]string, error)
}

// Counter is a Store in which processes can share a number.
type Counter interface {
	Store
	// Increment reads a key's decimal number, or 0, and writes the next.
	Increment(key string) error
}

// Collector is a Store that removes overwritten values as separate work.
type Collector interface {
	Store
	Collect() error
}

// DefaultCache is the size of fsjournal's cache, which peers get too.
const DefaultCache = 64 << 20

// Options tell a store what work to expect.
type Options struct {
	Cache     int64 // bytes; for fsjournal alone, a negative size means none
	Writers   int
	ValueSize int
	Writes    int
	Deferred  bool // for fsjournal alone: files may follow their writes
	Loading   bool // for a fixture: durability is not needed
}

// Engine is a kind of store.
type Engine struct {
	Name string
	Open func(dir string, o Options) (Store, error)
	// Shared says that processes can have one directory open together.
	Shared bool
	// Threads, if set, is how many must write, whatever the row.
	Threads int
}

// The contestants.
var (
	FSJournal = Engine{Name: harness.Subject, Open: openFSJournal, Shared: true}
	SQLite    = Engine{Name: "sqlite", Open: openSQLite, Shared: true}
	Bolt      = Engine{Name: "bbolt", Open: openBolt}
	BoltBatch = Engine{Name: "bbolt-batch", Open: openBoltBatch}
	Pebble    = Engine{Name: "pebble", Open: openPebble}
	Badger    = Engine{Name: "badger", Open: openBadger}
	Diskv     = Engine{Name: "diskv", Open: openDiskv}
	Flatfs    = Engine{Name: "flatfs", Open: openFlatfs}

	LimitLog     = Engine{Name: "limit-log", Open: openLog}
	LimitCreate  = Engine{Name: "limit-create", Open: openCreate, Threads: 1}
	LimitCreate2 = Engine{Name: "limit-create-2", Open: openCreate, Threads: 2}
	FlushEach    = Engine{Name: "flush-each-file", Open: openFlushEach}
)

// successor returns the decimal number after the one in text, which may be empty.
func successor(text []byte) ([]byte, error) {
	n, err := strconv.ParseInt("0"+string(text), 10, 64)
	return strconv.AppendInt(nil, n+1, 10), err
}

// prefixEnd returns a key above all that start with prefix: no UTF-8 holds 0xFF.
func prefixEnd(prefix string) string { return prefix + "\xff" }

func setAll(pairs []Pair, set func(key, value []byte) error) error {
	for _, p := range pairs {
		if err := set([]byte(p.Key), p.Value); err != nil {
			return err
		}
	}
	return nil
}
