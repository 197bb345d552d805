package replica

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/keys"
)

// maxNumber bounds every unsigned number, so that adding to one cannot overflow.
const maxNumber = 1 << 62

// encoder writes the fields of frames and of the state's segments.
type encoder struct {
	data   []byte
	epochs map[epochID]uint64 // that have been spelled out, numbered from 1
}

func (e *encoder) uint(n uint64)   { e.data = binary.AppendUvarint(e.data, n) }
func (e *encoder) int(n int64)     { e.data = binary.AppendVarint(e.data, n) }
func (e *encoder) count(n int)     { e.uint(uint64(n)) }
func (e *encoder) raw(data []byte) { e.data = append(e.data, data...) }

func (e *encoder) text(s string) {
	e.count(len(s))
	e.data = append(e.data, s...)
}

func (e *encoder) flags(flags ...bool) {
	var bits uint64
	for i, set := range flags {
		if set {
			bits |= 1 << i
		}
	}
	e.uint(bits)
}

func (e *encoder) dot(d dot) {
	number := e.epochs[d.epoch]
	e.uint(number)
	if number == 0 {
		if e.epochs == nil {
			e.epochs = map[epochID]uint64{}
		}
		e.epochs[d.epoch] = uint64(len(e.epochs) + 1)
		e.raw(d.epoch[:])
	}
	e.uint(d.seq)
}

func (e *encoder) epoch(info epochInfo) {
	e.raw(info.parent[:])
	e.uint(info.start)
	e.raw(info.nonce[:])
}

func (e *encoder) vector(dots []dot) {
	e.count(len(dots))
	for _, d := range dots {
		e.dot(d)
	}
}

func (e *encoder) register(r register) {
	e.vector(r.purges)
	e.vector(r.vector)
	e.count(len(r.siblings))
	for _, s := range r.siblings {
		e.dot(s.dot)
		e.text(s.ext)
		if !s.live() {
			e.int(s.expired)
			e.flags(s.byHand, s.retracted)
			e.text(string(s.movedTo))
			continue
		}
		e.raw(s.hash[:])
		e.uint(uint64(s.size))
		e.int(s.time)
		e.int(int64(s.ttl))
		e.flags(s.lost, s.byHand)
	}
}

func (e *encoder) scope(s Scope) {
	e.flags(s.all)
	e.count(len(s.ranges))
	for _, r := range s.ranges {
		e.text(r.String())
	}
}

// decoder reverses an [encoder]. After its first error it returns only zeros.
type decoder struct {
	data    []byte
	epochs  []epochID
	lastExt string
	err     error
}

var errShort = errors.New("it ends within a field")

func (d *decoder) fail(err error) {
	if d.err == nil && err != nil {
		d.data, d.err = nil, err
	}
}

// finish returns the first error. Bytes that are left over are one too.
func (d *decoder) finish() error {
	if len(d.data) > 0 {
		d.fail(errors.New("it has bytes after its last field"))
	}
	return d.err
}

func (d *decoder) upTo(limit uint64) uint64 {
	n, size := binary.Uvarint(d.data)
	switch {
	case size <= 0:
		d.fail(errShort)
	case n > limit:
		d.fail(fmt.Errorf("it has the number %d where the limit is %d", n, limit))
	default:
		d.data = d.data[size:]
		return n
	}
	return 0
}

func (d *decoder) uint() uint64 { return d.upTo(maxNumber) }

func (d *decoder) int() int64 {
	n, size := binary.Varint(d.data)
	if size <= 0 {
		d.fail(errShort)
		return 0
	}
	d.data = d.data[size:]
	return n
}

// count reads how many things follow, of which each takes at least a byte.
func (d *decoder) count(limit int) int { return int(d.upTo(uint64(min(limit, len(d.data))))) }

func (d *decoder) raw(into []byte) {
	if len(d.data) < len(into) {
		d.fail(errShort)
	}
	d.data = d.data[copy(into, d.data):]
}

func (d *decoder) bytes() []byte {
	size := d.count(math.MaxInt)
	if size > len(d.data) {
		d.fail(errShort)
		return nil
	}
	field := d.data[:size]
	d.data = d.data[size:]
	return field
}

func (d *decoder) text() string { return string(d.bytes()) }

// ext reads a value's extension, or nothing for a delete. A run of values shares one string.
func (d *decoder) ext() string {
	ext := d.bytes()
	if len(ext) == 0 {
		return ""
	} else if string(ext) != d.lastExt {
		d.lastExt = string(ext)
		d.fail(keys.CheckExt(d.lastExt))
	}
	return d.lastExt
}

// name reads a store's name or generation.
func (d *decoder) name() string {
	name := d.text()
	if name == "" || len(name) > 64 || strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") != "" {
		d.fail(errors.New("it has a malformed name"))
	}
	return name
}

func (d *decoder) flags(flags ...*bool) {
	bits := d.upTo(1<<len(flags) - 1)
	for i, flag := range flags {
		*flag = bits>>i&1 != 0
	}
}

func (d *decoder) dot() (read dot) {
	if number := d.upTo(uint64(len(d.epochs))); number > 0 {
		read.epoch = d.epochs[number-1]
	} else {
		d.raw(read.epoch[:])
		d.epochs = append(d.epochs, read.epoch)
	}
	read.seq = d.uint()
	return read
}

func (d *decoder) epoch() (info epochInfo) {
	d.raw(info.parent[:])
	info.start = d.uint()
	d.raw(info.nonce[:])
	return info
}

func (d *decoder) vector(limit int) []dot {
	dots := make([]dot, d.count(limit))
	for i := range dots {
		dots[i] = d.dot()
	}
	return dots
}

// register reads one that has at most limit dots and siblings.
func (d *decoder) register(limit int) register {
	r := register{purges: d.vector(limit), vector: d.vector(limit)}
	r.siblings = make([]sibling, d.count(limit))
	for i := range r.siblings {
		s := &r.siblings[i]
		s.dot, s.ext = d.dot(), d.ext()
		if !s.live() {
			s.expired = d.int()
			d.flags(&s.byHand, &s.retracted)
			s.movedTo = syncnames.Hash(d.text())
			if s.movedTo != "" && len(s.movedTo) != syncnames.HashSize {
				d.fail(errors.New("it has a malformed hash"))
			}
			continue
		}
		d.raw(s.hash[:])
		s.size, s.time, s.ttl = int64(d.uint()), d.int(), time.Duration(d.int())
		d.flags(&s.lost, &s.byHand)
		if s.ttl < 0 {
			d.fail(errors.New("it has a negative TTL"))
		}
	}
	if len(r.siblings) == 0 {
		d.fail(errors.New("it has a key without a write"))
	}
	return r
}

func (d *decoder) scope() Scope {
	var all bool
	d.flags(&all)
	ranges := make([]string, d.count(2*maxRanges))
	for i := range ranges {
		ranges[i] = d.text()
		if len(ranges[i]) > keys.MaxClass+1+keys.MaxKey {
			d.fail(errors.New("it has a prefix that is longer than any key"))
			return Scope{}
		}
	}
	s := Only(ranges...)
	s.all = all
	return s
}
