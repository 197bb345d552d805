package writer

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/persist"
)

// Pending is what one attempt at a transaction has read of the journal, and added to it. The shared view and its
// key index learn of the entries only after the commit.
type Pending struct {
	writer *Writer
	base   *segment.View // the transaction depends on this being the latest; nil until an append
	tip    *segment.View // base with the new recent files
	keys   map[string]segment.History
	last   *int64 // the last position that the transaction sees, apart from its own entries
}

// NewPending returns the state for a new attempt.
func (w *Writer) NewPending() *Pending {
	return &Pending{writer: w, keys: map[string]segment.History{}}
}

// Append decides a request, and adds any new entry to the transaction.
func (p *Pending) Append(ctx context.Context, tx *persist.Tx, r *Request) error {
	w, job := p.writer, &Job{Requests: []*Request{r}, pending: p}
	err := w.WithView(ctx, func(v *segment.View) error {
		v, err := p.dependOn(ctx, tx, v)
		if err == nil {
			_, err = newPlan(ctx, v, p.tip, &w.rules, job)
		}
		return err
	})
	if err != nil || len(job.added) == 0 {
		return err
	}
	var b persist.Batch
	file := p.tip.NextRecent(job.added) // one entry always fits
	b.Store(w.Class, file.Key, file.Data, persist.Ext(segment.LinesExt), persist.Deferred())
	if len(p.keys) == 0 && !p.base.ManifestFile.Exists() {
		if err := w.storeManifest(&b, p.base.Manifest); err != nil {
			return err
		}
	}
	if err := tx.Apply(ctx, &b); err != nil {
		return err
	}
	p.tip = p.tip.With(file)
	maps.Copy(p.keys, job.addedKeys)
	return nil
}

// dependOn makes the transaction run again if the journal changes. It returns the view that the transaction
// sees, which is v or a later one.
func (p *Pending) dependOn(ctx context.Context, tx *persist.Tx, v *segment.View) (*segment.View, error) {
	w := p.writer
	for p.base == nil || !v.SameFiles(p.base) {
		// The search makes the lease of a transaction that keeps losing cover the next file, whatever its name.
		if _, err := w.NewestRecentIn(ctx, tx); err != nil {
			return nil, err
		}
		var b persist.Batch
		w.checkLatest(&b, v)
		err := tx.Apply(ctx, &b)
		if err == nil && len(p.keys) == 0 {
			p.base, p.tip, p.last = v, v, new(v.Last())
			break
		}
		if err == nil {
			err = fmt.Errorf("the journal's files were edited during the transaction: %w", persist.ErrConflict)
		}
		if err := w.ignoreLostRace(ctx, v, err); errors.Is(err, persist.ErrConflict) {
			return nil, fmt.Errorf("a transaction must write a journal through one Journal only: %w", err)
		} else if err != nil {
			return nil, err
		}
		if v, err = w.Current(ctx); err != nil {
			return nil, err
		}
	}
	return v, nil
}

// Lookup finds a key's entries as the transaction or view sees them.
func (p *Pending) Lookup(ctx context.Context, tx *persist.Tx, key string) (segment.History, error) {
	if h, ok := p.keys[key]; ok {
		return h, nil
	}
	if p.last == nil {
		last, err := p.writer.LastIn(ctx, tx)
		if err != nil {
			return segment.History{}, err
		}
		p.last = &last
	}
	h, err := p.writer.Lookup(ctx, key)
	if h.Recorded != nil && h.Recorded.Position > *p.last {
		h.Recorded = nil
	}
	if h.Cancelled != nil && h.Cancelled.Position > *p.last {
		h.Cancelled = nil
	}
	return h, err
}

// Committed does the upkeep that follows an append.
func (p *Pending) Committed() {
	if len(p.keys) == 0 {
		return
	}
	p.writer.Wrote.Store(true)
	p.writer.keepReserve(&p.tip.Manifest, p.tip.Recent)
	if packingIsDue(p.tip) {
		p.writer.RequestPacking()
	}
}
