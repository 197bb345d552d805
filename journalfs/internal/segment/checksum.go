package segment

import (
	"context"
	"errors"
	"math"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/packindex"
)

// ChecksumThrough sums the checksums of the entries up to a position. A sum does not depend on which files hold
// the entries, nor on a trim. It is 0 for a position among the trimmed entries.
func (v *View) ChecksumThrough(ctx context.Context, position int64) (uint64, error) {
	if position < v.Trimmed.Through {
		return 0, nil
	}
	sum := v.Trimmed.Checksum
	for _, p := range v.PackFiles {
		if p.First > position {
			break
		}
		part, err := p.checksumThrough(ctx, position)
		if err != nil {
			return 0, err
		}
		sum += part
	}
	for _, r := range v.Recent {
		if r.first() <= position {
			sum += r.checksumThrough(position)
		}
	}
	return sum, nil
}

func (p *Pack) checksumThrough(ctx context.Context, position int64) (uint64, error) {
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
	all := entry.Query{Until: math.MaxInt64, Through: position}
	err = r.each(allRows()[from:to], &all, func(e *entry.Entry) error {
		sum += entry.Checksum(e)
		return nil
	})
	return sum, err
}

// checksumThrough takes a position that is not before the file's first.
func (r *RecentFile) checksumThrough(position int64) uint64 {
	r.summing.Do(func() {
		var sum uint64
		r.checksums = make([]uint64, len(r.Entries))
		for i := range r.Entries {
			sum += entry.Checksum(&r.Entries[i])
			r.checksums[i] = sum
		}
	})
	return r.checksums[min(position, r.Last())-r.first()]
}

// ChecksumThrough is [View.ChecksumThrough] on the current view.
func (s *Store) ChecksumThrough(ctx context.Context, position int64) (sum uint64, err error) {
	err = s.WithView(ctx, func(v *View) (err error) {
		sum, err = v.ChecksumThrough(ctx, position)
		return err
	})
	return sum, err
}
