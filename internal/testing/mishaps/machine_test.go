package mishaps

import (
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

const (
	storeDir = "data/store"
	year     = 365 * 24 * time.Hour
)

// machine is a disk, a clock and the processes that use them. The time of package time is
// the true time, from which the machine's clock may differ.
type machine struct {
	options   simfs.Options
	disk      *simfs.Disk
	shell     *simfs.Process // the person's
	processes [3]*process    // nil until used; the last is read-only
	offset    atomic.Int64   // of the clock
	highest   time.Time      // of its readings before it went back
	full      bool
	noReserve bool // when it filled
	crashed   bool // a process has died, and no writer has opened the store since
}

type process struct {
	*persist.DB
	name    string
	os      *simfs.Process
	journal *journalfs.Journal                // nil until used
	users   *persist.Table[user]              // likewise
	tables  map[string]*persist.Table[string] // by class
}

func (p *process) String() string { return p.name }

func (m *machine) now() time.Time { return time.Now().Add(time.Duration(m.offset.Load())).UTC() }

// isSet reports whether the store believes a reading of the clock.
func isSet(t time.Time) bool { return t.Year() >= 2026 }

// intervalOf bounds the age of a version with a date, written at a reading of the clock.
func (m *machine) intervalOf(clock, dated time.Time) interval {
	if !isSet(clock) && !isSet(dated) {
		return interval{earliest: dated, behind: true} // a store made under this clock ages by it
	} else if !isSet(clock) {
		return interval{behind: true}
	}
	return interval{clock, clock, clock.Before(m.highest)}.including(dated)
}

func (w *world) boot() {
	kind := pick(w, "ext4", "ext4", "ext4", "no syncfs", "no inotify", "exFAT")
	w.options = map[string]simfs.Options{
		"no syncfs":  {NoSyncAll: true},
		"no inotify": {NoWatcher: true},
		"exFAT":      {NoLinks: true, NoNameless: true, NoAttrs: true},
	}[kind]
	w.options.LargeFolders = true
	w.disk = simfs.New(w.options)
	w.shell = w.disk.Start(nil)
	w.logf("disk: %s", kind)
}

func (w *world) writer() *process     { return w.process(w.rng.IntN(2)) }
func (w *world) anyProcess() *process { return w.process(w.rng.IntN(3)) }

// process starts a process unless it is running. If a full disk prevents that, it makes room.
func (w *world) process(i int) *process {
	for w.processes[i] == nil {
		p := &process{name: [...]string{"A", "B", "reader"}[i], os: w.disk.Start(nil), tables: map[string]*persist.Table[string]{}}
		opts := persist.Options{ReadOnly: i == 2, Clock: w.now, Logger: slog.New(slog.DiscardHandler)}
		if i == 1 {
			opts.CacheSize, opts.NoGC = -1, true
		}
		w.logf("  %v opens", p)
		db, err := persist.Open(p.os.Path(storeDir), &opts)
		if err != nil {
			p.os.Exit()
			w.require(w.full && !opts.ReadOnly && !w.writeOK(err), "Open: %v", err)
			w.freeDisk()
			continue
		}
		p.DB, w.processes[i] = db, p
		w.crashed = w.crashed && opts.ReadOnly
	}
	return w.processes[i]
}

// stop ends a process if it is running, and returns the error of closing its store.
func (w *world) stop(i int, kill bool) (err error) {
	p := w.processes[i]
	if p == nil {
		return nil
	}
	synctest.Wait()
	if kill {
		p.os.Kill()
		w.crashed = true
	}
	if p.journal != nil {
		_ = p.journal.Close() // It only tidies up.
	}
	err = p.Close()
	p.os.Exit()
	w.processes[i] = nil
	return err
}

// closeAll leaves the store closed, with every value in its files. Only a reader with an open view stays.
func (w *world) closeAll() {
	w.freeDisk()
	w.recoverStore()
	w.logf("  all close")
	for i, p := range w.processes {
		if w.view == nil || w.view.process != p || !p.ReadOnly() {
			w.must(w.stop(i, false))
		}
	}
}

// recoverStore has a writer open the store if a crash may have left its files incomplete.
func (w *world) recoverStore() {
	if w.crashed {
		w.must(w.stop(0, false))
		w.process(0)
	}
}

func (w *world) shutDown() {
	for i := range w.processes {
		_ = w.stop(i, true) // A killed process cannot close in good order.
	}
	w.follower.stop()
	w.shell.Exit()
}

// reboot kills every process, and goes on with another disk.
func (w *world) reboot(disk *simfs.Disk) {
	w.shutDown()
	w.disk, w.shell, w.crashed = disk, disk.Start(nil), true
	if w.copied {
		// The attribute that says a file came with the copy may be lost. The file then counts
		// as edited, and a version that was read earlier conflicts.
		w.reads = nil
	}
}

func (w *world) restart() {
	i, kill := w.rng.IntN(3), w.oneIn(2)
	if w.processes[i] == nil {
		return
	}
	w.logf("%v ends, killed: %t", w.processes[i], kill)
	if err := w.stop(i, kill); !kill && !w.writeOK(err) {
		w.crashed = true
	}
}

func (w *world) cutPower() {
	name, crash := w.anyCrash()
	w.logf("%s", name)
	synctest.Wait()
	w.reboot(crash())
}

// anyCrash returns a function that gives the disk as a crash at that moment would leave it.
func (w *world) anyCrash() (name string, crash func() *simfs.Disk) {
	disk, seed := w.disk, w.rng.Uint64N(12)
	if w.oneIn(3) {
		return "all are killed", func() *simfs.Disk { return disk.Snapshot(nil) }
	}
	return fmt.Sprint("power cut ", seed), func() *simfs.Disk { return disk.Cut(seed) }
}

// mayCrash runs a write of p, and sometimes crashes the machine at one of its calls.
func (w *world) mayCrash(p *process, write func()) (crashed bool) {
	if !w.oneIn(12) {
		write()
		return false
	}
	name, crash := w.anyCrash()
	at := 1 + w.rng.Int64N(10)
	var calls atomic.Int64
	var left atomic.Pointer[simfs.Disk]
	p.os.SetHook(func(c simfs.Call) error {
		if (c.Op.Changes() || c.Op.Flushes()) && calls.Add(1) == at {
			left.Store(crash())
		}
		return nil
	})
	write()
	synctest.Wait()
	p.os.SetHook(nil)
	if left.Load() == nil {
		return false
	}
	w.logf("  %s, before change or flush %d of that", name, at)
	w.reboot(left.Load())
	return true
}

func (w *world) wait() {
	d := pick(w, time.Second, 2*time.Second, 6*time.Second, 2*time.Hour)
	if d > time.Minute {
		w.endView()
		w.closeAll() // Hours of idle background work would take too long.
		w.clockLeapt(w.now())
	}
	w.logf("%v pass", d)
	w.sleep(d)
}

func (w *world) setClock() {
	offset := pick(w, 10*year, 10*year, time.Since(time.Unix(1000, 0))*-1, 3*time.Hour, -3*time.Hour, 20*time.Second, -20*time.Second)
	if w.offset.Load() != 0 && !w.oneIn(4) {
		offset = 0
	}
	if w.oneIn(3) {
		w.cutPower()
	}
	w.moveClock(offset)
}

func (w *world) moveClock(offset time.Duration) {
	before := w.now()
	w.age(before)
	switch old := time.Duration(w.offset.Swap(int64(offset))); {
	case offset == old:
		return
	case offset > old:
		w.clockLeapt(before)
	default:
		w.highest = slices.MaxFunc([]time.Time{w.highest, before}, time.Time.Compare)
		w.clockWentBack(before, w.now())
	}
	for _, c := range w.classes {
		w.view.retentionChanged(c) // The store records the leap in its settings.
	}
	w.logf("the clock is set, and is off by %v", offset)
	w.age(w.now())
}

func (w *world) fillOrFreeDisk() {
	if w.full {
		w.freeDisk()
		return
	}
	room := pick[int64](w, 0, 0, 1, 3, 10)
	w.logf("the disk fills up, but for %d blocks", room)
	w.disk.SetCapacity(w.disk.Used() + room*simfs.BlockSize)
	w.full = true
	w.noReserve = len(w.filesBelow(storeDir+"/.fsjournal/reserve")) < 8
}

// requireReserve makes room if the disk filled while the store had no reserve, as just after a power cut.
func (w *world) requireReserve() {
	if w.noReserve {
		w.freeDisk()
	}
}

func (w *world) freeDisk() {
	if w.full {
		w.logf("the disk has room again")
		w.disk.SetCapacity(0)
		w.full = false
		w.breaks++
	}
}
