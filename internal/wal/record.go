package wal

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/keys"
)

// Pos is a place in the log: a generation, then an offset in its file.
type Pos uint64

func startOf(gen uint32) Pos { return Pos(gen) << 32 }
func (p Pos) gen() uint32    { return uint32(p >> 32) }
func (p Pos) offset() int64  { return int64(uint32(p)) }

// Op adds one file.
type Op struct {
	disk.Version
	Data []byte // the content of a small value
	Temp string // or the name of the spooled file that holds a large one

	Deferred  bool        // a small value's file is left to a later [Round]
	Draft     *disk.Draft // a small value's file, if this process has made it already
	recovered bool        // it is left to a round only because a recovery had no room for it

	// Note, if set, makes this a [Note] on the version, and no file.
	Note   NoteKind
	Edited int64
}

// Note is a change that adds no file.
type Note struct {
	Kind NoteKind
	disk.Version
	Edited int64 // see [disk.Version.EditedAt]
}

// NoteKind is what has happened to a version.
type NoteKind uint8

// The kinds of note.
const (
	NoteExpired NoteKind = 1 + iota
	NoteByHand           // a person has edited the file, or copied it in
	NoteRemoved          // a person has removed the file
)

// deferredMark takes the place of a temporary name in a record, as the kinds of note do.
const deferredMark = "\x04"

// split separates a record's files from its notes.
func split(all []Op) (files []Op, notes []Note) {
	if !slices.ContainsFunc(all, func(op Op) bool { return op.Note != 0 }) {
		return all, nil
	}
	for _, op := range all {
		if op.Note == 0 {
			files = append(files, op)
		} else {
			notes = append(notes, Note{op.Note, op.Version, op.Edited})
		}
	}
	return files, notes
}

// Record is one atomic write.
type Record struct {
	Pos, End Pos
	Time     int64 // the store's last time once it was written
	Ops      []Op
	Notes    []Note
}

// header opens a record. It can be checked alone, so that a damaged length is
// never believed, and so that records can be found past a damaged one.
type header struct {
	pos     Pos // where it belongs, which old bytes in a reused file do not match
	flushed Pos // how far the log was durable when it was written
	time    int64
	size    uint32 // of the body
	sum     uint32 // of the body
}

const headerSize = 44

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// fillHeader fills in the header at the start of a whole record. The salt is unknown
// to whoever supplies values, so no value can pose as a record.
func fillHeader(record []byte, salt uint64, pos, flushed Pos, time int64) {
	body := record[headerSize:]
	le.PutUint64(record, salt)
	le.PutUint64(record[8:], uint64(pos))
	le.PutUint64(record[16:], uint64(flushed))
	le.PutUint64(record[24:], uint64(time))
	le.PutUint32(record[32:], uint32(len(body)))
	le.PutUint32(record[36:], checksum(body))
	le.PutUint32(record[40:], checksum(record[:40]))
}

func parseHeader(b []byte, salt uint64, at Pos) (header, bool) {
	if len(b) < headerSize || le.Uint64(b) != salt || le.Uint32(b[40:]) != checksum(b[:40]) {
		return header{}, false
	}
	h := header{Pos(le.Uint64(b[8:])), Pos(le.Uint64(b[16:])), int64(le.Uint64(b[24:])), le.Uint32(b[32:]), le.Uint32(b[36:])}
	return h, h.pos == at && h.size <= maxRecord
}

// encode returns a record with room for its header, reusing buf.
func encode(buf []byte, ops []Op) []byte {
	size := headerSize + binary.MaxVarintLen32
	for _, op := range ops {
		size += 48 + len(op.Class) + len(op.Name) + len(op.Ext) + len(op.Temp) + len(op.Data)
	}
	buf = binary.AppendUvarint(slices.Grow(buf[:0], size)[:headerSize], uint64(len(ops)))
	for _, op := range ops {
		buf = le.AppendUint64(buf, uint64(op.Time))
		// Both a lifetime and a note are written in ways that no record of format 1 has.
		suffix, temp, data := op.Ext, op.Temp, op.Data
		if op.TTL > 0 {
			suffix += "+" + keys.FormatTTL(op.TTL)
		}
		if op.Note != 0 {
			temp, data = string(rune(op.Note)), le.AppendUint64(nil, uint64(op.Edited))
		} else if op.Deferred {
			temp = deferredMark
		}
		for _, text := range [...]string{op.Class, op.Name, suffix, temp} {
			buf = append(binary.AppendUvarint(buf, uint64(len(text))), text...)
		}
		buf = append(binary.AppendUvarint(buf, uint64(len(data))), data...)
	}
	return buf
}

// minOpSize is a time, five lengths, and a byte each for the class and the extension.
const minOpSize = 8 + 5 + 2

// decode reverses encode for a body, with which the data share memory. It
// refuses any op that could name a file other than a version's.
func decode(body []byte) (ops []Op, ok bool) {
	count, n := binary.Uvarint(body)
	ok = n > 0
	if !ok {
		return nil, false
	}
	body = body[n:]
	field := func() []byte {
		size, n := binary.Uvarint(body)
		ok = ok && n > 0 && size <= uint64(len(body)-n)
		if !ok {
			return nil
		}
		value := body[n : n+int(size)]
		body = body[n+int(size):]
		return value
	}
	// Most ops repeat the class and the extension of the one before, and can share its strings.
	var class, suffix string
	text := func(last string) string {
		if value := field(); string(value) != last {
			return string(value)
		}
		return last
	}
	ops = make([]Op, 0, min(count, uint64(len(body)/minOpSize)))
	for ; count > 0; count-- {
		if len(body) < 8 {
			return nil, false
		}
		var op Op
		op.Time, body = int64(le.Uint64(body)), body[8:]
		class, op.Name, suffix, op.Temp, op.Data = text(class), string(field()), text(suffix), string(field()), field()
		op.Class, op.Ext = class, suffix
		if ext, ttl, found := strings.Cut(op.Ext, "+"); found && ok {
			op.Ext = ext
			op.TTL, ok = keys.ParseTTL(ttl)
		}
		if op.Temp == deferredMark {
			op.Temp, op.Deferred = "", true
		} else if len(op.Temp) == 1 && op.Temp[0] != 0 && len(op.Data) == 8 {
			op = Op{Version: op.Version, Note: NoteKind(op.Temp[0]), Edited: int64(le.Uint64(op.Data))}
		}
		if !ok || !op.valid() {
			return nil, false
		}
		ops = append(ops, op)
	}
	return ops, true
}

func (op *Op) valid() bool {
	key, err := keys.Validate(op.Name)
	return err == nil && key == op.Name && keys.CheckClass(op.Class) == nil &&
		op.Note <= NoteRemoved && (op.Tombstone() && op.TTL == 0 || keys.CheckExt(op.Ext) == nil) && (op.Temp == "" || disk.IsTemp(op.Temp))
}

const (
	minLogSize = 256 << 10 // what each file keeps, so that deletes fit on a full disk
	maxGrowth  = 4 << 20   // how far a file is written out in advance
	maxRecord  = 512 << 20
	maxOffset  = 1<<32 - 1
)
