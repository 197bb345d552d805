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

type Digest [16]byte

func compareDigests(a, b Digest) int { return bytes.Compare(a[:], b[:]) }

// Digests is all that remains of what was erased.
type Digests struct {
	Salt   string
	Sorted []Digest
}

func (d *Digests) Sum(what byte, key string) Digest {
	text := append(append(append(make([]byte, 0, 128), d.Salt...), what), key...)
	sum := sha256.Sum256(text)
	return Digest(sum[:len(Digest{})])
}

func (d *Digests) Has(what byte, key string) bool {
	if len(d.Sorted) == 0 {
		return false
	}
	_, found := slices.BinarySearchFunc(d.Sorted, d.Sum(what, key), compareDigests)
	return found
}

// Add merges more digests in, leaving earlier copies of d as they were.
func (d *Digests) Add(more []Digest) {
	all := slices.Concat(d.Sorted, more)
	slices.SortFunc(all, compareDigests)
	d.Sorted = slices.Compact(all)
}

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
