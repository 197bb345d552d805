package backup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/diskmap"
	"github.com/fsjournal/fsjournal/internal/retention"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/keys"
)

// The names of a continuous backup's archives end in one of these.
const (
	baseSuffix      = ".base.tar"
	incrementSuffix = ".increment.tar"
)

// state names the store as it was at one moment of a continuous backup. A state has a base that
// holds all of it, or an increment that holds what has changed since the state before, or both.
type state struct {
	name   string
	number uint64
	time   time.Time

	hasBase, hasIncrement bool
}

// newState never gives a name twice, even if the clock stands still and archives are lost.
func newState(number uint64, t time.Time) state {
	return state{name: fmt.Sprintf("%010d-%s-%s", number, keys.FormatTime(t), rand.Text()[:8]), number: number, time: t}
}

func parseState(name string) (s state, ok bool) {
	parts := strings.Split(name, "-")
	if len(parts) != 3 {
		return s, false
	}
	number, numberErr := strconv.ParseUint(parts[0], 10, 63)
	t, timeErr := keys.ParseTime(parts[1])
	return state{name: name, number: number, time: t}, numberErr == nil && timeErr == nil && len(parts[2]) == 8
}

// file returns the name of the archive that a restore reads for the state.
func (s state) file() string {
	if s.hasBase {
		return s.name + baseSuffix
	}
	return s.name + incrementSuffix
}

// archives returns one state for each archive that s has.
func (s state) archives() (archives []state) {
	if s.hasBase {
		archives = append(archives, state{name: s.name, hasBase: true})
	}
	if s.hasIncrement {
		archives = append(archives, state{name: s.name, hasIncrement: true})
	}
	return archives
}

// archiveError says whose archive could not be read.
type archiveError struct {
	error
	state state
}

func (e archiveError) Unwrap() error { return e.error }

// archiveFolder is the folder of a continuous backup.
type archiveFolder struct {
	fs   vfs.FS
	root string
}

func archiveFolderAt(path string) (archiveFolder, error) {
	d, err := store.DirAt(path)
	if err != nil {
		return archiveFolder{}, err
	}
	return archiveFolder{vfs.At(d.Root), d.Root}, nil
}

func (f archiveFolder) path(name string) string { return vfs.Join(f.root, name) }

// list returns the states that have an archive, oldest first, and the other names in the folder.
func (f archiveFolder) list() (states []state, others []string, err error) {
	index := map[string]int{}
	err = f.fs.List(f.root, func(file string, _ vfs.Kind) {
		name, isBase := strings.CutSuffix(file, baseSuffix)
		isIncrement := false
		if !isBase {
			name, isIncrement = strings.CutSuffix(file, incrementSuffix)
		}
		s, ok := parseState(name)
		if !ok || !isBase && !isIncrement {
			others = append(others, file)
			return
		}
		i, known := index[name]
		if !known {
			i, index[name], states = len(states), len(states), append(states, s)
		}
		states[i].hasBase, states[i].hasIncrement = states[i].hasBase || isBase, states[i].hasIncrement || isIncrement
	})
	slices.SortFunc(states, func(a, b state) int { return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(a.name, b.name)) })
	return states, others, err
}

// stateAt returns the index of the latest state that is dated at or before a time, or of the last
// one for the zero time. It goes by the dates and not by the order, so that a spell of a wrong clock
// hides no other state.
func (f archiveFolder) stateAt(states []state, at time.Time) (int, error) {
	if at.IsZero() {
		return len(states) - 1, f.checkLast(states)
	}
	clockWasSet := func(t time.Time) bool { return store.Nanos(t) >= retention.EarliestTime }
	best := -1
	for i, s := range states {
		if !s.time.After(at) && clockWasSet(s.time) == clockWasSet(at) && (best < 0 || !s.time.Before(states[best].time)) {
			best = i
		}
	}
	if best < 0 {
		return 0, fmt.Errorf("%s has no archive from %s or earlier, and its first is from %s: %w",
			f.root, at.UTC().Format(time.RFC3339Nano), states[0].time.Format(time.RFC3339Nano), store.ErrNotFound)
	}
	if number := states[best].number + 1; best+1 < len(states) && states[best+1].number > number && !states[best].time.Equal(at) {
		// The state that is asked for may be one that is missing.
		return 0, missing(f.root, fmt.Sprintf("%010d-*.tar", number))
	}
	return best, nil
}

// checkLast fails if the state with the highest number may not be the latest. A backup that has lost
// archives uses their numbers again, and a copy of its folder may hold both. Otherwise a lower number
// with a later date shows only that a clock was wrong.
func (f archiveFolder) checkLast(states []state) error {
	last := states[len(states)-1]
	later := slices.MaxFunc(states, func(a, b state) int { return a.time.Compare(b.time) })
	if !later.time.After(last.time) {
		return nil
	}
	lastHeader, err := f.header(last)
	if err != nil {
		return err
	}
	laterHeader, err := f.header(later)
	if err != nil {
		return vfs.Ignore(err, disk.ErrDamaged) // the last state may not need it
	}
	reused := slices.ContainsFunc(states, func(s state) bool { return s.number == later.number && s.name != later.name })
	if !reused && laterHeader.Origin == lastHeader.Origin {
		return nil
	}
	return fmt.Errorf("%s holds the archives of two backups, which end at %s and at %s; choose one of those times",
		f.root, last.time.Format(time.RFC3339Nano), later.time.Format(time.RFC3339Nano))
}

// read calls use with a state's archive.
func (f archiveFolder) read(s state, meter io.Writer, use func(*archiveReader) error) error {
	file, err := f.fs.Open(f.path(s.file()))
	if errors.Is(err, fs.ErrNotExist) {
		return missing(f.root, s.file())
	} else if err != nil {
		return err
	}
	return closing(file, func() error {
		info, err := file.Stat()
		if err != nil {
			return err
		}
		r, err := openArchive(f.path(s.file()), io.TeeReader(io.NewSectionReader(file, 0, info.Size), meter))
		if err != nil {
			return err
		}
		if r.header.Name != s.name || r.header.isBase() != s.hasBase {
			return r.damaged(errors.New("its header has another name"))
		}
		return use(r)
	})
}

func (f archiveFolder) header(s state) (h header, err error) {
	err = f.read(s, io.Discard, func(r *archiveReader) error {
		h = r.header
		return nil
	})
	return h, err
}

// chain is a base and the increments that follow it, oldest first.
type chain struct {
	states               []state
	baseSize, increments int64 // in bytes
}

func (c chain) last() state { return c.states[len(c.states)-1] }

// chainTo returns the chain that ends in the last of some states.
func (f archiveFolder) chainTo(ctx context.Context, states []state) (c chain, err error) {
	for i := len(states) - 1; ; {
		s := states[i]
		h, err := f.header(s)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return c, archiveError{err, s}
		}
		info, err := f.fs.Stat(f.path(s.file()))
		if err != nil {
			return c, err
		}
		c.states = append(c.states, s)
		if s.hasBase {
			c.baseSize = info.Size
			slices.Reverse(c.states)
			return c, nil
		}
		c.increments += info.Size
		for i >= 0 && (states[i].name != h.Previous || states[i] == s) {
			i--
		}
		if i < 0 {
			return c, archiveError{f.missingPrevious(s, h), s}
		}
	}
}

func (f archiveFolder) missingPrevious(s state, h header) error {
	return &disk.DamageError{Path: f.path(s.file()), Err: fmt.Errorf("it follows the archive %.80s.*.tar, which is missing", h.Previous)}
}

// readChain gives a sink the entries of a chain's last state, and verifies all of the chain. It
// goes newest first, so that the sink gets each name once.
func (f archiveFolder) readChain(ctx context.Context, c chain, meter io.Writer, out sink, wanted filter) (past wal.Past, err error) {
	var decided diskmap.Map
	defer decided.Close()
	for i, s := range slices.Backward(c.states) {
		err := f.read(s, meter, func(r *archiveReader) error {
			r.removed = func(name string) error { return decided.Put(name, "") }
			err := r.readEntries(ctx, out, func(name string) (bool, error) {
				if !wanted(name) {
					return false, nil
				}
				later, err := decided.Has(name)
				if !later && err == nil && !s.hasBase {
					err = decided.Put(name, "")
				}
				return !later, err
			})
			if i == len(c.states)-1 {
				past = r.past
			}
			return err
		})
		if err != nil {
			return past, archiveError{err, s}
		}
	}
	return past, nil
}
