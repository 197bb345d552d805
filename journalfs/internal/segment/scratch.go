package segment

import (
	"github.com/fsjournal/fsjournal/journalfs/internal/packindex"
	"github.com/fsjournal/fsjournal/journalfs/internal/spill"
)

// Scratch keeps packs in a temporary file, and offers a view of them.
type Scratch struct {
	View *View // nil until a pack is added
	File spill.File
}

// Add appends a pack.
func (s *Scratch) Add(k *Keyspace, written BuiltPack) error {
	lines, err := s.File.Add(written.Lines)
	if err != nil {
		return err
	}
	indexFile, err := s.File.Add(written.Index)
	if err != nil {
		return err
	}
	index, err := packindex.Open(indexFile)
	if err != nil {
		return err
	}
	p := &Pack{PackInfo: written.PackInfo, keys: k}
	p.opened.Store(&openPack{lines: lines, index: index})
	if s.View == nil {
		s.View = &View{Starts: []int64{0}, keys: &keyIndex{}}
	}
	v := s.View
	v.Starts = append(v.Starts, v.packed()+int64(p.Entries))
	v.PackFiles, v.Through = append(v.PackFiles, p), p.Last
	v.trimCaches()
	return nil
}
