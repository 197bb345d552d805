package retention

import (
	"errors"
	"io/fs"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// ClockFile lies in the [disk.MetaFolder], and holds the [Clock].
const ClockFile = "clock.json"

// Settings reads and caches the policies of a store's classes.
type Settings struct {
	dir      *disk.Dir
	lastTime func() int64
	loading  sync.Mutex
	cache    atomic.Pointer[cache]
}

// cache only gains or replaces classes once it is in use, under the loading lock.
type cache struct {
	changes uint64 // the count of changes before any file was read
	clock   *Clock
	format1 map[string]Policy
	classes sync.Map // from a class's name to its *cachedPolicy
}

type cachedPolicy struct {
	Policy
	bare  bool // the class has keys and no settings
	lasts bool // the class has no expiry
}

func (c *cache) policy(class string) (Policy, bool) {
	if p, ok := c.classes.Load(class); ok {
		return p.(*cachedPolicy).Policy, true
	}
	return Policy{}, false
}

// Load returns a store's settings. It reads those of each class on first use.
// lastTime gives the time of the store's latest write.
func Load(d *disk.Dir, lastTime func() int64) (*Settings, error) {
	s := &Settings{dir: d, lastTime: lastTime}
	return s, s.Reload()
}

// Reload forgets what was read, since a person may have edited or moved the files.
func (s *Settings) Reload() error {
	s.loading.Lock()
	defer s.loading.Unlock()
	_, err := s.reload()
	return err
}

func (s *Settings) reload() (*cache, error) {
	c, err := s.newCache()
	if err == nil {
		s.cache.Store(c)
	}
	return c, err
}

func (s *Settings) newCache() (c *cache, err error) {
	c = &cache{changes: s.dir.SettingsChanges()}
	if c.format1, err = readFormat1(s.dir); err != nil {
		return nil, err
	}
	c.clock, err = readFile(s.dir, s.dir.Meta(ClockFile), "keys that were written while the clock was behind may expire", func(data []byte) (*Clock, error) {
		clock := new(Clock)
		return clock, parse(data, clock)
	})
	if errors.Is(err, fs.ErrNotExist) {
		c.clock = new(Clock)
	} else if err != nil {
		return nil, err
	}
	c.clock.lastTime = s.lastTime
	return c, nil
}

// Refresh reads again the policies that are in use, so that reads need not.
func (s *Settings) Refresh() error {
	s.loading.Lock()
	defer s.loading.Unlock()
	next, err := s.newCache()
	if err != nil {
		return err
	}
	for class, value := range s.cache.Load().classes.Range {
		if p := value.(*cachedPolicy); !p.absent {
			_, _ = next.load(s.dir, class.(string), p.bare) // the class's next reader meets any error again
		}
	}
	s.cache.Store(next)
	return nil
}

// Of returns a class's policy. It makes no system call if that is cached.
func (s *Settings) Of(class string) (Policy, error) {
	if c := s.cache.Load(); c.changes == s.dir.SettingsChanges() {
		if p, ok := c.policy(class); ok {
			return p, nil
		}
	}
	return s.Read(class)
}

// Live is [Policy.Live] for the version's class. Every read calls it, so it copies no policy
// unless the key can expire.
func (s *Settings) Live(v disk.Version, now func() int64) (bool, error) {
	if c := s.cache.Load(); v.TTL == 0 && c.changes == s.dir.SettingsChanges() {
		if p, ok := c.classes.Load(v.Class); ok && p.(*cachedPolicy).lasts {
			return v.Live(), nil
		}
	}
	policy, err := s.Of(v.Class)
	return policy.Live(v, now), err
}

// Read is Of that always reads the class's file.
func (s *Settings) Read(class string) (p Policy, err error) {
	s.loading.Lock()
	defer s.loading.Unlock()
	c, err := s.current()
	if err != nil {
		return p, err
	}
	return c.load(s.dir, class, false)
}

func (s *Settings) current() (*cache, error) {
	if c := s.cache.Load(); c.changes == s.dir.SettingsChanges() {
		return c, nil
	}
	return s.reload()
}

// load reads a class's policy into the cache.
func (c *cache) load(d *disk.Dir, class string, wasBare bool) (Policy, error) {
	p, bare, err := c.read(d, class, wasBare)
	if err == nil {
		p.clock = c.clock
		c.classes.Store(class, &cachedPolicy{p, bare, !p.Expires()})
	}
	return p, err
}

// read does not list the folder of a class that was bare, since that may be long. If the
// class has been emptied meanwhile, its next writer gives it settings.
func (c *cache) read(d *disk.Dir, class string, wasBare bool) (p Policy, bare bool, err error) {
	if c.format1 != nil || class == "" {
		return c.format1[class], false, nil
	}
	read := func() (Policy, error) {
		return readFile(d, policyPath(d, class), "the class keeps all its versions", parsePolicy)
	}
	if p, err := read(); !errors.Is(err, fs.ErrNotExist) {
		return p, false, err
	}
	if _, err := d.StatFolder(disk.Folder{Class: class}); err != nil || !wasBare {
		if used, err := d.HasKeys(class); err != nil || !used {
			return Policy{absent: true}, false, err
		}
	}
	// A writer may have started the class between those two looks.
	p, err = read()
	bare = errors.Is(err, fs.ErrNotExist)
	if bare {
		p.Retention = gc.Retention{All: true}
	}
	return p, bare, vfs.Ignore(err, fs.ErrNotExist)
}

// Cached returns a class's policy as it was last read, if it was. It does no I/O.
func (s *Settings) Cached(class string) (p Policy, ok bool) {
	return s.cache.Load().policy(class)
}

// Clock returns the record of wrong clocks, which must not be changed.
func (s *Settings) Clock() (*Clock, error) {
	if c := s.cache.Load(); c.changes == s.dir.SettingsChanges() {
		return c.clock, nil
	}
	s.loading.Lock()
	defer s.loading.Unlock()
	c, err := s.current()
	if err != nil {
		return nil, err
	}
	return c.clock, nil
}

// All reads the policy of every class that has a folder. It leaves out those that cannot
// be read, and returns their errors.
func (s *Settings) All() (map[string]Policy, error) {
	classes, err := s.dir.Classes()
	policies := make(map[string]Policy, len(classes))
	for _, class := range classes {
		p, readErr := s.Read(class)
		if readErr == nil {
			policies[class] = p
		}
		err = errors.Join(err, readErr)
	}
	return policies, err
}

// Files returns the files that hold the settings in a copy of the store, by their paths within it.
func (s *Settings) Files() (map[string][]byte, error) {
	if err := s.Reload(); err != nil {
		return nil, err
	}
	policies, err := s.All()
	if err != nil {
		return nil, err
	}
	c := s.cache.Load()
	maps.Copy(policies, c.format1)
	files := map[string][]byte{}
	for class, p := range policies {
		files[vfs.Join(keys.FolderName(class), disk.SettingsName)], err = encode(p.stored(class))
		if err != nil {
			return nil, err
		}
	}
	files[vfs.Join(disk.MetaFolder, ClockFile)], err = encode(c.clock)
	return files, err
}
