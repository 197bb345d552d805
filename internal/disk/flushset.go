package disk

// FlushSet is files and folders to make durable together. Its zero value is empty.
type FlushSet struct {
	files   []Version
	folders map[Folder]bool
	proven  map[Folder]bool
}

// Empty reports whether nothing has been added.
func (s *FlushSet) Empty() bool { return s.folders == nil }

// AddFile adds a version's file, and the folders that lead to it.
func (s *FlushSet) AddFile(v Version) {
	s.files = append(s.files, v)
	s.AddFolder(v.Folder())
}

// AddFolder adds a folder and those above it, any of which may be new.
func (s *FlushSet) AddFolder(f Folder) {
	if s.folders == nil {
		s.folders = map[Folder]bool{{}: true}
	}
	for ; !s.folders[f]; f, _ = f.Parent() {
		s.folders[f] = true
	}
}

// AllProven reports whether every folder of the set is [FlushSet.Proven].
func (s *FlushSet) AllProven() bool {
	for f := range s.folders {
		if !s.proven[f] {
			return false
		}
	}
	return true
}

// Proven reports whether the set's flush would have failed if any write to a file
// in the folder had failed since [Dir.OpenVolume].
func (s *FlushSet) Proven(f Folder) bool { return s.proven[f] }
