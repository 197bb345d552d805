package changelog

import (
	"encoding/binary"
	"hash/crc32"
	"time"
)

// block is the batches of one generation.
type block struct {
	history     uint64
	gen         uint32
	before, end Mark // the last marks before it and in it; equal if it has no batch
	body        []byte
}

const (
	headerSize  = 44
	expiredFlag = 0x80
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func (b block) size() int { return headerSize + len(b.body) }

func (b block) appendTo(buf []byte) []byte {
	start := len(buf)
	buf = le.AppendUint32(le.AppendUint32(buf, 0), uint32(len(b.body)))
	buf = le.AppendUint32(le.AppendUint64(buf, b.history), b.gen)
	buf = append(appendMark(appendMark(buf, b.before), b.end), b.body...)
	le.PutUint32(buf[start:], crc32.Checksum(buf[start+4:], castagnoli))
	return buf
}

func appendMark(buf []byte, m Mark) []byte {
	return le.AppendUint32(le.AppendUint64(buf, m.Pos), m.Sum)
}

func markAt(data []byte) Mark { return Mark{le.Uint64(data), le.Uint32(data[8:])} }

// parseBlock returns the block at the start of data, if that is whole.
func parseBlock(data []byte) (block, bool) {
	if len(data) < headerSize || int64(le.Uint32(data[4:])) > int64(len(data)-headerSize) {
		return block{}, false
	}
	data = data[:headerSize+int(le.Uint32(data[4:]))]
	b := block{le.Uint64(data[8:]), le.Uint32(data[16:]), markAt(data[20:]), markAt(data[32:]), data[headerSize:]}
	return b, le.Uint32(data) == crc32.Checksum(data[4:], castagnoli)
}

func encodeBatches(batches []Batch) []byte {
	const usualMark, usualNumbers = 13, 16 // bytes
	size := 0
	for _, batch := range batches {
		size += usualMark
		for _, c := range batch.Changes {
			size += usualNumbers + len(c.Class) + len(c.Name) + len(c.Ext)
		}
	}
	buf := make([]byte, 0, size)
	for _, batch := range batches {
		buf = binary.AppendUvarint(appendMark(buf, batch.Mark), uint64(len(batch.Changes)))
		for _, c := range batch.Changes {
			flags := uint64(c.Kind)
			if c.Expired {
				flags |= expiredFlag
			}
			for _, number := range [...]uint64{flags, uint64(c.Time), uint64(c.TTL), uint64(c.Edited)} {
				buf = binary.AppendUvarint(buf, number)
			}
			for _, text := range [...]string{c.Class, c.Name, c.Ext} {
				buf = append(binary.AppendUvarint(buf, uint64(len(text))), text...)
			}
		}
	}
	return buf
}

// decoder returns zeros once it has failed.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) number() uint64 {
	value, n := binary.Uvarint(d.rest)
	d.failed = d.failed || n <= 0
	if d.failed {
		return 0
	}
	d.rest = d.rest[n:]
	return value
}

func (d *decoder) bytes(size uint64) []byte {
	d.failed = d.failed || size > uint64(len(d.rest))
	if d.failed {
		return nil
	}
	value := d.rest[:size]
	d.rest = d.rest[size:]
	return value
}

func (d *decoder) text() string { return string(d.bytes(d.number())) }

func (d *decoder) change() (c Change) {
	flags := d.number()
	c.Kind, c.Expired = Kind(flags&^expiredFlag), flags&expiredFlag != 0
	c.Time, c.TTL, c.Edited = int64(d.number()), time.Duration(d.number()), int64(d.number())
	c.Class, c.Name, c.Ext = d.text(), d.text(), d.text()
	return c
}

func decodeBatches(body []byte) (batches []Batch, ok bool) {
	d := decoder{rest: body}
	for len(d.rest) > 0 {
		var batch Batch
		mark := d.bytes(12)
		for count := d.number(); count > 0 && !d.failed; count-- {
			batch.Changes = append(batch.Changes, d.change())
		}
		if d.failed {
			return nil, false
		}
		batch.Mark = markAt(mark)
		batches = append(batches, batch)
	}
	return batches, true
}
