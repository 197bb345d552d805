package changelog

import "slices"

// Oldest returns the earliest mark from which every change is kept, up to the end of the
// retired generations.
func (l Log) Oldest() (Mark, error) {
	firsts, _, err := l.list()
	oldest, next := StartOf(l.Retired+1), l.Retired+1
	for _, first := range slices.Backward(firsts) {
		s, _, err := l.load(first)
		if err != nil {
			return Mark{}, err
		}
		if len(s) == 0 || s.last().gen != next-1 || next <= l.Retired && s.last().end != oldest {
			break
		}
		oldest, next = s[0].before, first
	}
	return oldest, err
}

// Read returns the batches that follow a mark in one segment, and the generation after
// that segment. The first call gives the mark's own generation, and each later one what
// the last returned, with the last mark read.
func (l Log) Read(after Mark, gen uint32) (batches []Batch, next uint32, err error) {
	firsts, _, err := l.list()
	if err != nil {
		return nil, 0, err
	}
	// If the generation's own segment is gone or damaged, a later one may still begin at the mark.
	i, _ := slices.BinarySearch(firsts, gen+1)
	var s segment
	for i = max(0, i-1); i < len(firsts) && !s.reaches(gen); i++ {
		if s, _, err = l.load(firsts[i]); err != nil {
			return nil, 0, err
		}
	}
	if !s.reaches(gen) || after.Pos < s[0].before.Pos {
		return nil, 0, ErrTooOld
	}
	found := after == s[0].before
	for _, b := range s {
		if b.gen < after.Generation() {
			continue
		}
		all, ok := decodeBatches(b.body)
		if !ok {
			return nil, 0, ErrTooOld
		}
		if !found {
			at := slices.IndexFunc(all, func(batch Batch) bool { return batch.Mark == after })
			if at < 0 {
				break
			}
			all, found = all[at+1:], true
		}
		batches = append(batches, all...)
	}
	if !found {
		return nil, 0, ErrDiverged
	}
	return batches, s.last().gen + 1, nil
}
