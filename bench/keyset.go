package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/bench/internal/kv"
)

const (
	usualValue = 256
	groupSize  = 100 // generated keys that share a prefix
)

// keyset is numbered keys and their values, the same in every process.
type keyset struct {
	name      string
	n         int
	valueSize int
	key       func(i int) string
}

// flat returns random keys in one folder, in letters that every peer accepts.
func flat(n, valueSize int) keyset { return generated("flat", "-", n, valueSize) }

// nested returns random keys two folders down, with each group in its own.
func nested(n, valueSize int) keyset { return generated("nested", "/", n, valueSize) }

func generated(shape, separator string, n, valueSize int) keyset {
	groups := (n + groupSize - 1) / groupSize
	return keyset{fmt.Sprintf("%s-%d-of-%d", shape, n, valueSize), n, valueSize, func(i int) string {
		group := scatter(i % groups)
		return fmt.Sprintf("%02X%s%06X%[2]s%08[4]X", group>>24, separator, group&0xFFFFFF, scatter(i))
	}}
}

// groupOf returns the prefix that a generated key shares with its group.
func groupOf(key string) string { return key[:len(key)-8] }

// scatter maps numbers one to one onto others that look random.
func scatter(i int) uint32 {
	x := uint32(i+1) * 0x9E3779B1
	x = (x ^ x>>15) * 0x85EBCA77
	return x ^ x>>13
}

const maxValue = 1 << 20

var noise = sync.OnceValue(func() []byte {
	data := make([]byte, 2*maxValue)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it cannot fail
	return data
})

// value returns bytes that do not compress, and must not be changed.
func (k keyset) value(i int) []byte { return noise()[scatter(i)%maxValue:][:k.valueSize] }

// pairs returns the keys from start up to end. Trials take them before the clock starts.
func (k keyset) pairs(start, end int) []kv.Pair {
	pairs := make([]kv.Pair, 0, end-start)
	for i := start; i < end; i++ {
		pairs = append(pairs, kv.Pair{Key: k.key(i), Value: k.value(i)})
	}
	return pairs
}

// sample returns up to n keys from all over the set, in random order.
func (k keyset) sample(n int) []kv.Pair {
	pairs := make([]kv.Pair, min(n, k.n))
	for at, rank := range rand.New(rand.NewPCG(1, 2)).Perm(len(pairs)) {
		i := rank * k.n / len(pairs)
		pairs[at] = kv.Pair{Key: k.key(i), Value: k.value(i)}
	}
	return pairs
}

func (k keyset) options() kv.Options {
	return kv.Options{Cache: kv.DefaultCache, ValueSize: k.valueSize, Writes: k.n, Writers: 1}
}

// load fills a store by the quickest way that it has.
func (k keyset) load(e kv.Engine, dir string) error {
	o := k.options()
	o.Loading = true
	return withStore(e, dir, o, func(s kv.Store) error {
		db, ok := s.(kv.Database)
		if !ok {
			return harness.Parallel(k.n, 2, func(i int) error { return s.Put(k.key(i), k.value(i)) })
		}
		// In order, so that a tree's pages are each written once.
		pairs := k.pairs(0, k.n)
		slices.SortFunc(pairs, func(a, b kv.Pair) int { return strings.Compare(a.Key, b.Key) })
		for batch := range slices.Chunk(pairs, 2<<20/(k.valueSize+100)) { // within badger's limit on a transaction
			if err := db.PutAll(batch); err != nil {
				return err
			}
		}
		return nil
	})
}

func (k keyset) fixture(e kv.Engine) *harness.Fixture {
	return &harness.Fixture{Name: e.Name + "-" + k.name, Build: func(t *harness.Trial) error { return k.load(e, t.Dir) }}
}

// verify fails unless get returns exactly these values.
func verify(get func(key string) ([]byte, error), pairs []kv.Pair) error {
	for _, p := range pairs {
		got, err := get(p.Key)
		if err != nil {
			return fmt.Errorf("read %q back: %w", p.Key, err)
		}
		if !bytes.Equal(got, p.Value) {
			return fmt.Errorf("%q does not hold what was written", p.Key)
		}
	}
	return nil
}
