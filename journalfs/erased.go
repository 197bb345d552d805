package journalfs

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
)

// What an erasure did to a key's entries. It is hashed along with the key.
const (
	erasedEntry  = 'e' // removed them
	erasedObject = 'o' // cleared their object
)

type digest [16]byte

func compareDigests(a, b digest) int { return bytes.Compare(a[:], b[:]) }

// digests is all that remains of what was erased.
type digests struct {
	salt   string
	sorted []digest
}

func (d *digests) of(what byte, key string) digest {
	text := append(append(append(make([]byte, 0, 128), d.salt...), what), key...)
	sum := sha256.Sum256(text)
	return digest(sum[:len(digest{})])
}

func (d *digests) has(what byte, key string) bool {
	if len(d.sorted) == 0 {
		return false
	}
	_, found := slices.BinarySearchFunc(d.sorted, d.of(what, key), compareDigests)
	return found
}

// add merges more digests in, leaving earlier copies of d as they were.
func (d *digests) add(more []digest) {
	all := slices.Concat(d.sorted, more)
	slices.SortFunc(all, compareDigests)
	d.sorted = slices.Compact(all)
}

func (d *digests) text() string {
	text := make([]byte, 0, len(d.sorted)*(2*len(digest{})+1))
	for _, one := range d.sorted {
		text = append(hex.AppendEncode(text, one[:]), '\n')
	}
	return string(text)
}

func (j *Journal) loadDigests(ctx context.Context, m *manifest) (digests, error) {
	d := digests{salt: m.Salt}
	o, err := j.fetch(ctx, erasedKey)
	if err != nil || m.Erased == 0 {
		return d, err
	}
	if !o.Exists() {
		return d, damaged(j.class+"/"+erasedKey, "the file is missing; restore it from a backup")
	}
	for line := range bytes.FieldsSeq(o.Data) {
		var one digest
		if raw, err := hex.AppendDecode(one[:0], line); err != nil || len(raw) != len(one) {
			return d, &DamageError{File: j.db.Path(o.Version), Line: len(d.sorted) + 1, Reason: "not a digest"}
		}
		d.sorted = append(d.sorted, one)
	}
	if len(d.sorted) != m.Erased || !slices.IsSortedFunc(d.sorted, compareDigests) {
		return d, damaged(j.db.Path(o.Version), "it should hold %d digests, in order", m.Erased)
	}
	return d, nil
}
