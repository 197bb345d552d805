package store

import "context"

// LowOnSpace reports whether the reserve is low even after an attempt to fill it.
func (s *Store) LowOnSpace() (low bool) {
	// Whatever fails here, a write would meet and report too.
	_ = s.WhileOpen(context.Background(), func() error {
		low = !s.ReadOnly && s.Dir.ReserveIsLow() && s.Dir.FillReserve() == nil && s.Dir.ReserveIsLow()
		return nil
	})
	return low
}
