package store

import (
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// separateSpellings gives later times to files whose names differ from others of the commit only
// in case or Unicode form. Some file systems, and copies to them, would keep only one of those.
func (p *planner) separateSpellings() {
	fold := func(file wal.Op) (v disk.Version, differs bool) {
		v = file.Version
		v.Name = strings.ToLower(norm.NFC.String(v.Name))
		return v, v.Name != file.Name
	}
	// Of two names that fold alike, at least one is not in its folded form. Most names are.
	owners := map[disk.Version]string{}
	for _, file := range p.files {
		if v, differs := fold(file); differs && file.Note == 0 {
			owners[v] = file.Name
		}
	}
	delays, longest := map[disk.Key]int64{}, int64(0)
	for i := 0; i < len(p.files) && len(owners) > 0; i++ {
		file := p.files[i]
		v, _ := fold(file)
		if owner, taken := owners[v]; taken && owner != file.Name && file.Note == 0 {
			longest += 2 // a key may have two files, a nanosecond apart
			delays[file.Key] = longest
		}
	}
	if longest == 0 {
		return
	}
	delayed := map[disk.Version]int64{}
	for i, file := range p.files {
		if delay := delays[file.Key]; delay > 0 {
			delayed[file.Version] = delay
			p.files[i].Time += delay
		}
	}
	for i, v := range p.versions {
		p.versions[i].Time += delayed[v]
	}
	p.time += longest
}
