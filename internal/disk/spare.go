package disk

func (s *spare) isIn(f Folder) bool { return s.draft != nil && s.draft.folder == f }

// take notes that a draft is wanted in f, and returns the spare if it is there.
func (s *spare) take(f Folder) (draft *Draft) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inRun, s.last = f == s.last, f
	if s.isIn(f) {
		draft, s.draft = s.draft, nil
	}
	return draft
}

func (s *spare) replace(draft *Draft) {
	s.mu.Lock()
	old := s.draft
	s.draft = draft
	s.mu.Unlock()
	if old != nil {
		old.Discard()
	}
}

// takeSpare returns the spare if it is as good as a new file in f, or else nil.
func (d *Dir) takeSpare(f Folder) *Draft {
	draft := d.spare.take(f)
	// A folder that has become unwritable must still fail a write before it is logged.
	if draft != nil && (draft.Suspect() || d.FS.CanCreate(d.FolderPath(f)) != nil) {
		d.spare.wasted.Store(true)
		draft.Discard()
		return nil
	}
	return draft
}

// SpareWanted returns the folder, if any, that a run of writes is going to and
// that has no spare.
func (d *Dir) SpareWanted() (f Folder, wanted bool) {
	s := &d.spare
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last, s.inRun && !s.isIn(s.last) && !s.wasted.Load() && d.namelessFits()
}

// MakeSpare makes the next draft's file in f. That only saves time, so a
// failure is ignored.
func (d *Dir) MakeSpare(f Folder) {
	if draft := d.newDraft(f); draft.openNameless() == nil && draft.fill([]byte{0}) == nil {
		d.spare.replace(draft)
	}
}

// DropSpare frees the spare. It must not grow old, as it has its folder's group
// and access lists from when it was made.
func (d *Dir) DropSpare() {
	d.spare.replace(nil)
	d.spare.wasted.Store(false)
}
