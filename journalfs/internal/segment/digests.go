package segment

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
)

// What an erasure did to a key's entries. It is hashed along with the key.
const (
	ErasedEntry  = 'e' // removed them
	ErasedObject = 'o' // cleared their object
)

// Digest is a salted hash of an erased key.
type Digest [16]byte

func compareDigests(a, b Digest) int { return bytes.Compare(a[:], b[:]) }

// Digests is the set of erased keys.
type Digests struct {
	Salt   string
	Sorted []Digest
}

// Sum hashes a key and what was done to it.
func (d *Digests) Sum(what byte, key string) Digest {
	text := append(append(append(make([]byte, 0, 128), d.Salt...), what), key...)
	sum := sha256.Sum256(text)
	return Digest(sum[:len(Digest{})])
}

// Has reports whether the set holds that digest.
func (d *Digests) Has(what byte, key string) bool {
	if len(d.Sorted) == 0 {
		return false
	}
	_, found := slices.BinarySearchFunc(d.Sorted, d.Sum(what, key), compareDigests)
	return found
}

// Add merges digests in, without changing earlier copies of d.
func (d *Digests) Add(more []Digest) {
	all := slices.Concat(d.Sorted, more)
	slices.SortFunc(all, compareDigests)
	d.Sorted = slices.Compact(all)
}

// Text returns the content of the file.
func (d *Digests) Text() string {
	text := make([]byte, 0, len(d.Sorted)*(2*len(Digest{})+1))
	for _, one := range d.Sorted {
		text = append(hex.AppendEncode(text, one[:]), '\n')
	}
	return string(text)
}

func (k *Keyspace) readDigests(ctx context.Context, m *Manifest) (Digests, error) {
	d := Digests{Salt: m.Salt}
	o, err := k.Fetch(ctx, ErasedKey)
	if err != nil || m.Erased == 0 {
		return d, err
	}
	if !o.Exists() {
		return d, Damaged(k.Class+"/"+ErasedKey, "the file is missing; restore it from a backup")
	}
	for line := range bytes.FieldsSeq(o.Data) {
		var one Digest
		if raw, err := hex.AppendDecode(one[:0], line); err != nil || len(raw) != len(one) {
			return d, &DamageError{File: k.DB.Path(o.Version), Line: len(d.Sorted) + 1, Reason: "not a digest"}
		}
		d.Sorted = append(d.Sorted, one)
	}
	if len(d.Sorted) != m.Erased || !slices.IsSortedFunc(d.Sorted, compareDigests) {
		return d, Damaged(k.DB.Path(o.Version), "it should hold %d digests, in order", m.Erased)
	}
	return d, nil
}
