package replica

import "slices"

// sendJournals notes the classes that stay local.
func (s *session) sendJournals() error {
	all, err := s.db.Classes(s.ctx)
	classes := s.classes(s.ctx)
	for i := 0; i < len(all) && err == nil; i++ {
		var kind classKind
		if s.outgoing.touches(all[i]) {
			kind, err = classes.kindOf(all[i])
		}
		if (kind == localClass || kind == journalClass) && !slices.Contains(s.report.Local, all[i]) {
			s.report.Local = append(s.report.Local, all[i])
		}
	}
	return err
}

func (s *session) receiveJournals() error { return s.expect(frameDone, nil) }
