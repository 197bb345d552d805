package segment

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/packindex"
	"github.com/fsjournal/fsjournal/persist"
)

// Pack is a large file of entries. Nothing of it is read until it is needed.
type Pack struct {
	PackInfo
	keys *Keyspace

	opened         atomic.Pointer[openPack]
	opening        sync.Mutex
	distrusted     atomic.Bool // its stored index gave a wrong answer
	needsChecksums atomic.Bool // the index must have running checksums
}

// openPack is a pack's file together with an index known to describe it.
type openPack struct {
	lines       io.ReaderAt
	index       *packindex.Index
	version     persist.Version
	fingerprint fingerprint
}

// Key returns the key of the pack's file.
func (p *Pack) Key() string { return PacksFolder + p.Name }

// IndexKey returns the key of its index.
func (p *Pack) IndexKey() string { return IndexFolder + p.Name }

func (p *Pack) open(ctx context.Context) (*openPack, error) {
	if o := p.opened.Load(); o != nil {
		return o, nil
	}
	p.opening.Lock()
	defer p.opening.Unlock()
	if o := p.opened.Load(); o != nil {
		return o, nil
	}
	if err := p.keys.checkDiverged(ctx, p.Key()); err != nil {
		return nil, err
	}
	o, err := p.openLines()
	if err != nil {
		return nil, err
	}
	if o.index, err = p.openIndex(ctx, o); err != nil {
		return nil, err
	}
	p.opened.Store(o)
	return o, nil
}

// openLines returns an openPack that has no index yet.
func (p *Pack) openLines() (*openPack, error) {
	version, st, err := p.keys.files.stat(p.Key())
	if isNotFound(err) {
		return nil, &StaleError{Cause: p.keys.missing(p.Key(), p.First)}
	}
	if err != nil {
		return nil, err
	}
	changed := &StaleError{Cause: Damaged(p.keys.DB.Path(version), "it keeps changing while it is read")}
	return &openPack{lines: &checkedFile{&p.keys.files, p.Key(), st, changed}, version: version, fingerprint: st}, nil
}

// openIndex returns the stored index if the pack has not changed since it was built, and otherwise builds a new
// one.
func (p *Pack) openIndex(ctx context.Context, o *openPack) (*packindex.Index, error) {
	if !p.distrusted.Load() {
		stored, err := p.storedIndex(o)
		if !errors.Is(err, packindex.ErrDamaged) {
			return stored, err
		}
	}
	data, err := p.buildIndex(o)
	if err != nil {
		return nil, err
	}
	if p.saveIndex(ctx, o, data) && !p.distrusted.Load() {
		if stored, err := p.storedIndex(o); err == nil {
			return stored, nil // this lets data be freed
		}
	}
	return packindex.Open(bytes.NewReader(data))
}

// indexFile reads an index, whose damage only means that it must be built again.
type indexFile struct{ checkedFile }

func (f *indexFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.checkedFile.ReadAt(p, offset)
	if errors.Is(err, persist.ErrDamaged) {
		err = packindex.ErrDamaged
	}
	return n, err
}

// readIndex opens the stored index, whatever it describes.
func (p *Pack) readIndex() (*packindex.Index, fingerprint, error) {
	_, st, err := p.keys.files.stat(p.IndexKey())
	if isNotFound(err) {
		return nil, st, packindex.ErrDamaged
	}
	if err != nil {
		return nil, st, err
	}
	index, err := packindex.Open(&indexFile{checkedFile{&p.keys.files, p.IndexKey(), st, packindex.ErrDamaged}})
	return index, st, err
}

func (p *Pack) storedIndex(o *openPack) (*packindex.Index, error) {
	index, st, err := p.readIndex()
	if err != nil {
		return nil, err
	}
	if index.Rows != p.Entries || index.Source.Size != o.fingerprint.size {
		return nil, packindex.ErrDamaged
	}
	if p.needsChecksums.Load() {
		cursor := packindex.Cursor{Index: index}
		cursor.ChecksumBefore(index.Rows)
		if cursor.Err != nil {
			return nil, cursor.Err
		}
	}
	if st.version >= o.fingerprint.version && o.fingerprint.untouchedSince(index.Source.ModTime) {
		return index, nil
	}
	if !p.keys.DB.ReadOnly() {
		return nil, packindex.ErrDamaged // a rebuild records the current modification time
	}
	sum := xxhash.New()
	if _, err := io.CopyBuffer(sum, io.NewSectionReader(o.lines, 0, o.fingerprint.size), make([]byte, 256<<10)); err != nil {
		return nil, err
	}
	if sum.Sum64() != index.Source.Sum {
		return nil, packindex.ErrDamaged
	}
	return index, nil
}

func (p *Pack) buildIndex(o *openPack) ([]byte, error) {
	var b packindex.Builder
	data, err := p.walk(o, func(e *entry.Entry, line []byte, end int) {
		if b.Len() < p.Entries { // walk reports any surplus
			b.Add(indexRow(e, line, end, entry.Checksum(e)))
		}
	})
	if err != nil {
		return nil, err
	}
	return b.Finish(packindex.Source{Size: int64(len(data)), Sum: xxhash.Sum64(data), ModTime: o.fingerprint.modTime}), nil
}

// saveIndex stores a rebuilt index and reports whether it did. A failure is only logged, since the index can be
// built again.
func (p *Pack) saveIndex(ctx context.Context, o *openPack, data []byte) bool {
	if p.keys.DB.ReadOnly() {
		return false
	}
	var b persist.Batch
	// Without this check, the index of a pack that was just erased could remain for ever.
	b.Check(p.keys.Class, p.Key(), persist.IfVersion(o.version))
	b.Store(p.keys.Class, p.IndexKey(), data, persist.Ext(IndexExt))
	err := p.keys.Commit(ctx, nil, &b)
	if err != nil && !errors.Is(err, persist.ErrConflict) {
		p.keys.DB.Logger().Warn("journal: cannot save a rebuilt index", "key", p.IndexKey(), "error", err)
	}
	p.keys.files.closeAll()
	return err == nil
}

// walk reads the whole pack, checks it against the manifest, and returns its bytes.
func (p *Pack) walk(o *openPack, fn func(e *entry.Entry, line []byte, end int)) ([]byte, error) {
	w := lineWalker{path: p.keys.pathOf(o.version), last: p.First - 1, dense: p.Last-p.First+1 == int64(p.Entries)}
	if o.fingerprint.size > 4*MaxPackBytes {
		return nil, Damaged(w.path(), "%d bytes are too many for a pack", o.fingerprint.size)
	}
	data := make([]byte, o.fingerprint.size)
	if n, err := o.lines.ReadAt(data, 0); n < len(data) {
		return nil, p.readFailed(o, err)
	}
	if p.rotten(o, data) {
		return nil, Damaged(w.path(), "its content does not match the checksum in its index")
	}
	entries := 0
	if err := w.walk(data, func(e *entry.Entry, line []byte, end int) { entries++; fn(e, line, end) }); err != nil {
		return nil, err
	}
	if entries != p.Entries || w.last != p.Last {
		return nil, Damaged(w.path(), "it holds %d entries up to position %d, not %d up to position %d", entries, w.last, p.Entries, p.Last)
	}
	return data, nil
}

// rotten reports whether the stored index shows that the pack's bytes have changed although its size and
// modification time have not. That protects a pack that has no checksum of its own. Coarse times prove nothing.
func (p *Pack) rotten(o *openPack, data []byte) bool {
	index, st, err := p.readIndex()
	if err != nil || st.version < o.fingerprint.version || o.fingerprint.modTime%int64(10*time.Millisecond) == 0 {
		return false
	}
	return index.Source.Size == o.fingerprint.size && cmp.Or(index.Source.ModTime, o.fingerprint.version) == o.fingerprint.modTime &&
		index.Source.Sum != xxhash.Sum64(data)
}

// Each validates every entry and passes it to fn, without using the index.
func (p *Pack) Each(fn func(e *entry.Entry)) error {
	o, err := p.openLines()
	if err == nil {
		_, err = p.walk(o, func(e *entry.Entry, _ []byte, _ int) { fn(e) })
	}
	return err
}

// readFailed converts a mismatch between index and pack into a StaleError. The retry rebuilds the index, which
// finds any damaged line.
func (p *Pack) readFailed(o *openPack, err error) error {
	if !errors.Is(err, packindex.ErrDamaged) && !errors.Is(err, io.EOF) {
		return err
	}
	first := !p.distrusted.Swap(true)
	p.opened.CompareAndSwap(o, nil)
	return &StaleError{Cause: Damaged(p.keys.DB.Path(o.version), "it does not match its index"), progress: first}
}

// cached returns how many bytes of its index are in memory.
func (p *Pack) cached() int64 {
	if o := p.opened.Load(); o != nil {
		return o.index.Cached()
	}
	return 0
}

// changed reports whether an opened pack's file may have changed.
func (p *Pack) changed() bool {
	o := p.opened.Load()
	if o == nil {
		return false
	}
	_, st, err := p.keys.files.stat(p.Key())
	return err != nil || st != o.fingerprint
}

// appendLacks appends, for each pack, whether its Bloom filter rules out a hash. Checking all packs before
// searching any lets their cache misses overlap.
func appendLacks(lacks []bool, packs []*Pack, field packindex.Field, hash uint32) []bool {
	for _, p := range packs {
		o := p.opened.Load()
		lacks = append(lacks, o != nil && o.index.Lacks(field, hash))
	}
	return lacks
}
