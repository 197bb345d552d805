package replica

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/keys"
)

const (
	// A page ends with the group that takes it to this many offers, or bytes of values.
	pageOffers = 2000
	pageBytes  = 16 << 20
	// A larger group is split, since it must fit into one commit.
	maxGroup = 300_000
	// maxPageSize bounds the memory of a page's offers, as [offer.size] estimates it.
	maxPageSize = 256 << 20
	// maxWriters bounds the siblings and the dots that peers can give a register.
	maxWriters = 4096
	// maxOffered is their bound in an offer. It leaves room for local writes.
	maxOffered = maxWriters + 1024
)

// An offer is a record as it is sent.
type offer struct {
	id   syncnames.ID
	name string // only if the register has values
	register
	// In the last offer of a group, ends is set, and through is the sequence number up to
	// which the receiver then has everything.
	ends    bool
	through uint64
}

func (o *offer) size() int {
	return len(o.id) + len(o.name) + 128*(1+len(o.siblings)) + 24*(len(o.vector)+len(o.purges))
}

func (o *offer) encode(e *encoder) {
	e.flags(o.ends)
	if o.ends {
		e.uint(o.through)
	}
	e.register(o.register)
	if o.hasValues() {
		e.text(o.id.Class() + "/" + o.name)
	} else {
		e.text(string(o.id))
	}
}

func (o *offer) decode(d *decoder) {
	d.flags(&o.ends)
	if o.ends {
		o.through = d.uint()
	}
	o.register = d.register(maxOffered)
	text := d.text()
	if !o.hasValues() {
		o.id = syncnames.ID(text)
		if !o.id.Valid() {
			d.fail(errors.New("it has a malformed ID"))
		}
		return
	}
	class, name, _ := strings.Cut(text, "/")
	valid, err := keys.Validate(name)
	d.fail(errors.Join(keys.CheckClass(class), err))
	if valid != name {
		d.fail(fmt.Errorf("no store has a key like %.80q", name))
	}
	if d.err == nil {
		o.id, o.name = syncnames.Of(class, name), name
	}
}

// check finds what decoding cannot, because it takes the lineage.
func (o *offer) check(l *lineage) error {
	if slices.ContainsFunc(o.purges, func(d dot) bool { return !l.covers(o.vector, d) }) {
		return protocolErrorf("the purges of a key of %s do not match its version vector", o.id.Class())
	}
	for i, s := range o.siblings {
		if !l.covers(o.vector, s.dot) || o.index(s.dot) != i {
			return protocolErrorf("the writes to a key of %s do not match its version vector", o.id.Class())
		}
	}
	return nil
}

func (c Counts) encode(e *encoder) {
	for _, n := range []int64{c.Stored, c.Deleted, c.Purged, c.Entries, c.Erased, c.Conflicts, c.Bytes} {
		e.uint(uint64(n))
	}
}

func (c *Counts) decode(d *decoder) {
	for _, n := range []*int64{&c.Stored, &c.Deleted, &c.Purged, &c.Entries, &c.Erased, &c.Conflicts, &c.Bytes} {
		*n = int64(d.uint())
	}
}
