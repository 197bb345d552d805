package segment

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
)

// What a digest stands for. It is hashed along with the key or the member.
const (
	ErasedEntry  = 'e' // a key whose entries were removed
	ErasedObject = 'o' // a key whose object was cleared
	ErasedMember = 'm'
)

// maxSalts bounds the cost of a lookup, which hashes once for each salt. A journal that has no salt takes the
// first that it is sent, so journals that sync share a few.
const maxSalts = 1000

// MaxMarksAtOnce is how many of another journal's marks are held in memory before they are applied.
const MaxMarksAtOnce = 1 << 20

var saltPattern = regexp.MustCompile(`^[A-Za-z0-9]{1,64}$`)

// Digest is a salted hash of a key or a member.
type Digest [16]byte

func compareDigests(a, b Digest) int { return bytes.Compare(a[:], b[:]) }

func digestOf(salt string, what byte, text string) Digest {
	sum := sha256.Sum256(append(append(append(make([]byte, 0, 128), salt...), what), text...))
	return Digest(sum[:len(Digest{})])
}

// Mark is what an erasure leaves of one key or member.
type Mark struct {
	Digest Digest
	Salt   string
	Time   int64 // when a member was erased, in Unix seconds; 0 for a key
}

// NewMark returns the mark of a key, or of a member once its Time is set.
func NewMark(salt string, what byte, text string) Mark {
	return Mark{Digest: digestOf(salt, what, text), Salt: salt}
}

// Text returns DIGEST:SALT for a key, and DIGEST:SALT:TIME for a member. A key's salt is left out if it is the
// implied one.
func (m Mark) Text(impliedSalt string) string {
	text := hex.EncodeToString(m.Digest[:])
	switch {
	case m.Time != 0:
		return fmt.Sprintf("%s:%s:%d", text, m.Salt, m.Time)
	case m.Salt != impliedSalt:
		return text + ":" + m.Salt
	}
	return text
}

// ParseMark is the inverse of [Mark.Text].
func ParseMark(text, impliedSalt string) (Mark, error) {
	digest, rest, hasSalt := strings.Cut(text, ":")
	salt, seconds, hasTime := strings.Cut(rest, ":")
	m := Mark{Salt: cmp.Or(strings.Clone(salt), impliedSalt)}
	raw, err := hex.AppendDecode(m.Digest[:0], []byte(digest))
	if err == nil && hasTime {
		m.Time, err = strconv.ParseInt(seconds, 10, 64)
	}
	if err != nil || len(raw) != len(m.Digest) || m.Salt == "" || hasSalt && !saltPattern.MatchString(salt) ||
		hasTime && (m.Time < 1 || m.Time > entry.MaxUnix) {
		return Mark{}, errors.New("not a digest")
	}
	return m, nil
}

// Digests is the immutable set of marks that erasures have left, in this journal and in those that it has merged.
type Digests struct {
	Salt     string // for this journal's own marks
	Checksum uint64 // of the file that holds the set
	bySalt   map[string]saltedDigests
}

type saltedDigests struct {
	keys    []Digest // sorted
	members map[Digest]int64
}

func (s saltedDigests) hasKey(d Digest) bool {
	_, found := slices.BinarySearchFunc(s.keys, d, compareDigests)
	return found
}

// Has reports whether the set holds a key's digest.
func (d *Digests) Has(what byte, key string) bool {
	for salt, s := range d.bySalt {
		if len(s.keys) > 0 && s.hasKey(digestOf(salt, what, key)) {
			return true
		}
	}
	return false
}

// ErasedAt returns when a member was last erased, in Unix seconds, or 0 if never.
func (d *Digests) ErasedAt(member string) (latest int64) {
	for salt, s := range d.bySalt {
		if len(s.members) > 0 && member != "" {
			latest = max(latest, s.members[digestOf(salt, ErasedMember, member)])
		}
	}
	return latest
}

// Erases reports whether an erasure applies to an entry's member, and whether one applies to its object. It does if
// the activity was recorded by the time of the erasure, or if the erasure met its key. The key alone is not
// enough, since another journal may have used it for someone else.
func (d *Digests) Erases(e *entry.Entry, recordedAt int64) (member, object bool) {
	applies := func(what byte, reference string) bool {
		at := d.ErasedAt(reference)
		return at != 0 && (recordedAt <= at || d.Has(what, e.Key))
	}
	return applies(ErasedEntry, e.Member), applies(ErasedObject, e.Object)
}

// Lacks reports whether adding a mark would change the set.
func (d *Digests) Lacks(m Mark) bool {
	s := d.bySalt[m.Salt]
	if m.Time != 0 {
		return s.members[m.Digest] < m.Time
	}
	return !s.hasKey(m.Digest)
}

// With returns the set with more marks. The result has no checksum.
func (d *Digests) With(marks []Mark) Digests {
	next := Digests{Salt: d.Salt, bySalt: make(map[string]saltedDigests, len(d.bySalt)+1)}
	maps.Copy(next.bySalt, d.bySalt)
	copied := map[string]bool{}
	for _, m := range marks {
		s := next.bySalt[m.Salt]
		if !copied[m.Salt] {
			copied[m.Salt] = true
			s = saltedDigests{slices.Clone(s.keys), map[Digest]int64{}}
			maps.Copy(s.members, d.bySalt[m.Salt].members)
		}
		if m.Time != 0 {
			s.members[m.Digest] = max(s.members[m.Digest], m.Time)
		} else {
			s.keys = append(s.keys, m.Digest)
		}
		next.bySalt[m.Salt] = s
	}
	for salt := range copied {
		s := next.bySalt[salt]
		slices.SortFunc(s.keys, compareDigests)
		s.keys = slices.Compact(s.keys)
		next.bySalt[salt] = s
	}
	return next
}

// CheckSalts fails if other journals' marks have brought too many salts.
func (d *Digests) CheckSalts() error {
	if len(d.bySalt) > maxSalts {
		return entry.BadArgument("the erasures come from more than %d unrelated journals", maxSalts)
	}
	return nil
}

// All yields the marks of members and then those of keys, each in order of salt and digest.
func (d *Digests) All() iter.Seq[Mark] {
	salts := slices.Sorted(maps.Keys(d.bySalt))
	return func(yield func(Mark) bool) {
		for _, salt := range salts {
			members := d.bySalt[salt].members
			for _, digest := range slices.SortedFunc(maps.Keys(members), compareDigests) {
				if !yield(Mark{digest, salt, members[digest]}) {
					return
				}
			}
		}
		for _, salt := range salts {
			for _, digest := range d.bySalt[salt].keys {
				if !yield(Mark{Digest: digest, Salt: salt}) {
					return
				}
			}
		}
	}
}

// Len returns the number of marks.
func (d *Digests) Len() (n int) {
	for _, s := range d.bySalt {
		n += len(s.keys) + len(s.members)
	}
	return n
}

// Text returns the content of the file.
func (d *Digests) Text() string {
	var text strings.Builder
	for m := range d.All() {
		text.WriteString(m.Text(d.Salt) + "\n")
	}
	return text.String()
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
	var marks []Mark
	for line := range strings.FieldsSeq(string(o.Data)) {
		mark, err := ParseMark(line, m.Salt)
		if err != nil {
			return d, &DamageError{File: k.DB.Path(o.Version), Line: len(marks) + 1, Reason: err.Error()}
		}
		marks = append(marks, mark)
	}
	d = d.With(marks)
	if d.Len() != m.Erased {
		return d, Damaged(k.DB.Path(o.Version), "it should hold %d digests", m.Erased)
	}
	d.Checksum = xxhash.Sum64(o.Data)
	return d, nil
}
