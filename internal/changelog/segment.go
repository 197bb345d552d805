package changelog

import (
	"fmt"
	"io/fs"
	"slices"
	"strconv"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

const folderName = "changes"

// Log is a store's change log, up to some generation.
type Log struct {
	Dir     *disk.Dir
	History uint64 // blocks with another are left from a commit log that has been replaced
	Retired uint32 // later blocks are left from an unfinished checkpoint, or from before a restore
}

// segment is the blocks of a file that count. They are of consecutive generations.
type segment []block

func (s segment) last() block { return s[len(s)-1] }

func (s segment) reaches(gen uint32) bool { return len(s) > 0 && s.last().gen >= gen }

func (s segment) size() (size int) {
	for _, b := range s {
		size += b.size()
	}
	return size
}

func (l Log) folder() string { return l.Dir.Meta(folderName) }

// A segment is named for its first generation.
func segmentName(first uint32) string { return fmt.Sprintf("%010d", first) }

func (l Log) path(first uint32) string { return vfs.Join(l.folder(), segmentName(first)) }

// list returns the first generations of the segments, in order, and the paths of all other files.
func (l Log) list() (firsts []uint32, others []string, err error) {
	err = l.Dir.FS.List(l.folder(), func(name string, kind vfs.Kind) {
		first, _ := strconv.ParseUint(name, 10, 32) // checked by the comparison
		if name == segmentName(uint32(first)) && uint32(first) <= l.Retired {
			firsts = append(firsts, uint32(first))
		} else if kind != vfs.Dir {
			others = append(others, vfs.Join(l.folder(), name))
		}
	})
	slices.Sort(firsts)
	return firsts, others, vfs.Ignore(err, fs.ErrNotExist)
}

// load reads a segment, and returns the size of its file. A missing one is empty.
func (l Log) load(first uint32) (s segment, fileSize int, err error) {
	data, err := vfs.ReadFile(l.Dir.FS, l.path(first))
	for gen, rest := first, data; gen <= l.Retired; gen++ {
		b, ok := parseBlock(rest)
		if !ok || b.history != l.History || b.gen != gen {
			break
		}
		s, rest = append(s, b), rest[b.size():]
	}
	return s, len(data), vfs.Ignore(err, fs.ErrNotExist)
}
