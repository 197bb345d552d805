package wal

// UnretiredRange returns the positions between which [Log.Read] gives the applied records that are not
// retired. The range is empty in a store that has no writer, where [Log.Unretired] has those writes.
func (l *Log) UnretiredRange() (from, to Pos, err error) {
	to, err = l.Applied()
	if l.static.Load() != nil || err != nil {
		return to, to, err
	}
	from = startOf(l.Retired() + 1)
	to, err = l.Applied()
	return min(from, to), to, err
}
