package journalfs

import (
	"context"
	"errors"
	"math"

	"github.com/cespare/xxhash/v2"

	"github.com/fsjournal/fsjournal/journalfs/internal/packindex"
)

// entryChecksum hashes an entry as [appendLine] writes it, so that a change of
// spacing or of line endings in a file makes no difference.
func entryChecksum(e *Entry) uint64 {
	var buf [512]byte
	return xxhash.Sum64(appendLine(buf[:0], e))
}

// checksumThrough returns the sum of the checksums of the entries up to a
// position. Being a sum, it does not depend on which files hold them.
func (v *view) checksumThrough(ctx context.Context, position int64) (uint64, error) {
	var sum uint64
	for _, p := range v.packs {
		if p.First > position {
			break
		}
		part, err := p.checksumThrough(ctx, position)
		if err != nil {
			return 0, err
		}
		sum += part
	}
	for _, r := range v.recent {
		if r.first() > position {
			break
		}
		sum += r.checksumThrough(position)
	}
	return sum, nil
}

func (p *pack) checksumThrough(ctx context.Context, position int64) (uint64, error) {
	r, err := p.reader(ctx)
	if err != nil {
		return 0, err
	}
	from, to := p.Entries, p.Entries
	if position < p.Last {
		to = r.index.RowAfter(position)
		from = to - to%packindex.ChecksumRows
	}
	sum := r.index.ChecksumBefore(from)
	if errors.Is(r.index.Err, packindex.ErrNoChecksums) && !p.needsChecksums.Swap(true) {
		p.opened.CompareAndSwap(r.file, nil)
		return p.checksumThrough(ctx, position)
	}
	if err := r.err(); err != nil || from == to {
		return sum, err
	}
	all := query{until: math.MaxInt64, through: position}
	err = r.each(allRows()[from:to], &all, func(e *Entry) error {
		sum += entryChecksum(e)
		return nil
	})
	return sum, err
}

// checksumThrough takes a position that is not before the file's first.
func (r *recentFile) checksumThrough(position int64) uint64 {
	r.summing.Do(func() {
		var sum uint64
		r.checksums = make([]uint64, len(r.entries))
		for i := range r.entries {
			sum += entryChecksum(&r.entries[i])
			r.checksums[i] = sum
		}
	})
	return r.checksums[min(position, r.last())-r.first()]
}
