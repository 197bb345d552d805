package mishaps

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

var retentions = []persist.Retention{
	{}, {}, {All: true}, {All: true}, {Versions: 2}, {For: time.Hour},
	{Expire: 4444 * time.Millisecond}, {Expire: time.Hour}, {All: true, Expire: time.Hour},
}

func describe(r persist.Retention) string {
	return fmt.Sprintf("versions %d, for %v, all %t, expire %v", r.Versions, r.For, r.All, r.Expire)
}

func (w *world) setRetention() {
	p, c, r := w.writer(), pick(w, w.classes...), pick(w, retentions...)
	w.logf("%v: SetRetention of %s to %s", p, c.name, describe(r))
	set := func() error { return p.SetRetention(w.ctx, c.name, r) }
	if !w.attempt(p, set, func(p *process) bool {
		got, err := p.Retention(c.name)
		w.must(err)
		return got == r
	}) {
		return
	}
	w.age(w.now())
	for key := range c.keys {
		if v := c.newest(key); v != nil {
			v.lapsed = c.hasExpired(v, w.now())
		}
	}
	w.view.retentionChanged(c)
	w.expiryChanged = w.expiryChanged || w.step > 0 && r.Expire != c.retention.Expire
	c.retention, c.gaps = r, c.gaps || !c.retention.All
	w.age(w.now())
}

// collect runs GC, which must work on a full disk too.
func (w *world) collect() {
	p := w.writer()
	w.logf("%v: GC", p)
	var err error
	w.mayCrash(p, func() { _, err = p.GC(w.ctx) })
	w.must(err)
}

// purge requires that no file of the key remains, and none of the store's that holds its value.
func (w *world) purge() {
	w.endView() // A purge would wait for it.
	w.requireReserve()
	p := w.writer()
	c, key := w.usedKey()
	w.logf("%v: Purge %s/%s", p, c.name, key)
	w.must(p.Purge(w.ctx, c.name, key))
	purged := c.keys[key]
	delete(c.keys, key)
	w.purges++
	c.gaps, c.handled[key] = true, true
	// A purge follows renames back, so it may take the history of the key's earlier names.
	for _, versions := range c.keys {
		for i, v := range versions {
			if v.deleted {
				for _, older := range versions[:i+1] {
					older.mayBeCollected, older.mayBePurged = true, true
				}
			}
		}
	}
	w.equal("files of the key", len(w.filesOf(c, key)), 0)
	w.requireUnlisted(c, key)
	if len(purged) == 0 || purged[len(purged)-1].deleted {
		return
	}
	value := purged[len(purged)-1].value
	for _, v := range w.versions() {
		if v.value == value {
			return
		}
	}
	for _, file := range w.filesBelow(storeDir + "/.fsjournal") {
		w.require(strings.Contains(file, "/aside/") || !strings.Contains(w.readFile(file), value), "%s still holds %s", file, brief(value))
	}
}

type backup struct {
	dir   string
	model model
}

func (w *world) backup() {
	p, b := w.anyProcess(), backup{dir: fmt.Sprint("backups/", w.step)}
	var opts persist.BackupOptions
	if len(w.backups) > 0 && w.oneIn(2) {
		opts.Link = p.os.Path(w.backups[len(w.backups)-1].dir)
	}
	w.logf("%v: Backup to %s, linked: %t", p, b.dir, opts.Link != "")
	if _, err := p.Backup(w.ctx, p.os.Path(b.dir), &opts); w.writeOK(err) {
		w.age(w.now())
		b.model = w.clone()
		w.backups = append(w.backups, b)
	}
}

// restore puts a backup in the store's place. A backup that has lost a file must be refused.
func (w *world) restore() {
	if len(w.backups) == 0 {
		return
	}
	w.closeAll()
	i := w.rng.IntN(len(w.backups))
	b, dir := w.backups[i], fmt.Sprint("data/restored", w.step)
	files := slices.DeleteFunc(w.filesBelow(b.dir), func(file string) bool { return strings.Contains(file, "/.") })
	spoilt := len(files) > 0 && w.oneIn(6)
	if spoilt {
		lost := pick(w, files...)
		w.logf("rm %s", lost)
		w.must(w.shell.Remove(w.shell.Path(lost)))
		w.backups = slices.Delete(w.backups, i, i+1)
	}
	w.logf("Restore %s", b.dir)
	_, err := persist.Restore(w.ctx, w.shell.Path(b.dir), w.shell.Path(dir), nil)
	if spoilt {
		w.require(errors.Is(err, persist.ErrDamaged), "got %v, want damage", err)
		return
	}
	w.must(err)
	w.replaceStore(dir)
	w.rollBack(&b.model)
}

func (w *world) rollBack(to *model) {
	w.model = to.clone()
	w.clockWentBack(w.now(), w.now()) // The clock may have done anything since the copy was made.
	w.clockLeapt(w.now())
	w.age(w.now())
}

// replaceStore moves a folder into the place of the closed store.
func (w *world) replaceStore(dir string) {
	w.must(vfs.RemoveTree(w.shell, w.shell.Path(storeDir)))
	w.must(w.shell.Rename(w.shell.Path(dir), w.shell.Path(storeDir)))
	w.must(w.shell.SyncDir(w.shell.Path(path.Dir(storeDir))))
	w.reads = nil
	w.breaks++
	w.verifyViewOfReplacedStore()
}

// checkAndRepair requires that Check finds the files that have rotted, and no other damage.
func (w *world) checkAndRepair() {
	opts := persist.CheckOptions{Repair: w.oneIn(2)}
	if opts.Repair {
		w.freeDisk()
		w.moveClock(0) // Check reads the true time.
		if !w.oneIn(3) {
			w.closeAll()
		}
	}
	var from model
	if opts.Repair && len(w.backups) > 0 && w.oneIn(2) {
		b := pick(w, w.backups...)
		opts.From, from = w.shell.Path(b.dir), b.model
	}
	w.recoverStore()
	w.checkpoint()
	w.learnAllFiles()
	rotten := w.rottenValues()
	w.logf("Check, repair: %t, from: %q", opts.Repair, opts.From)
	findings, err := journalfs.Check(w.ctx, w.shell.Path(storeDir), &opts)
	w.must(err)
	for _, f := range findings {
		if !f.Damage && f.MovedTo != "" && slices.Contains(w.rotten, filepath.Base(f.Path)) {
			w.rotten = append(w.rotten, filepath.Base(f.MovedTo))
		}
	}
	for _, f := range findings {
		if f.Damage {
			f.Path = nameBeforeRepair(f.Path, findings)
			w.logf("  %s: %s", f.Path, f.Problem)
			named := func(name string) bool { return strings.Contains(f.Path+f.Problem, name) }
			w.require(slices.ContainsFunc(w.rotten, named), "no mishap explains that damage")
			rotten = slices.DeleteFunc(rotten, func(file file) bool {
				return strings.HasSuffix(filepath.ToSlash(f.Path), strings.TrimPrefix(file.path, storeDir+"/"))
			})
			if f.MovedTo != "" && opts.From == "" {
				w.forgetFile(f.Path)
			}
		}
	}
	w.require(len(rotten) == 0, "Check missed the rot in %v", rotten)
	if opts.Repair {
		for _, f := range w.rottenValues() {
			w.require(opts.From != "" && !from.holds(f), "the repair left %v damaged", f)
		}
		w.sleep(noticeTime)
		w.learnDates()
	}
}

// nameBeforeRepair returns the path that a file had before a repair corrected its date.
func nameBeforeRepair(name string, findings []persist.Finding) string {
	for _, f := range findings {
		if f.MovedTo == name {
			return f.Path
		}
	}
	return name
}

// rottenValues returns the files of the model's keys that do not hold what was written.
func (w *world) rottenValues() (rotten []file) {
	for _, c := range w.classes {
		for _, key := range keyNames {
			for _, f := range w.filesOf(c, key) {
				// A recovery may make an edited file that GC has removed again, as it was first written.
				if v := c.versionAt(key, f.Time); v != nil && !v.deleted && (!v.byHand || !v.mayBeCollected) && w.readFile(f.path) != v.value {
					rotten = append(rotten, f)
				}
			}
		}
	}
	return rotten
}

// holds reports whether a file is certain to be among a backup's, as the store wrote it.
func (m *model) holds(f file) bool {
	for _, c := range m.classes {
		for key, versions := range c.keys {
			for _, v := range versions {
				if !v.mayBeCollected && !v.mayHaveExpired && !v.byHand && strings.HasPrefix(f.String(), versionPrefix(c, key, v.time)) {
					return true
				}
			}
		}
	}
	return false
}

// forgetFile takes a version that a repair has moved aside out of the model.
func (w *world) forgetFile(moved string) {
	for _, c := range w.classes {
		for key, versions := range c.keys {
			for _, v := range versions {
				if strings.Contains(filepath.ToSlash(moved), versionPrefix(c, key, v.time)) {
					w.dropVersion(c, key, v.time)
					return
				}
			}
		}
	}
}

// learnDates gives the model the times that a repair has left. Unless a writer was
// running, none may be in the future.
func (w *world) learnDates() {
	writing := w.processes[0] != nil || w.processes[1] != nil
	for _, c := range w.classes {
		for _, key := range keyNames {
			future := func(v *version) bool { return v.time.After(w.now().Add(time.Minute - noticeTime)) }
			if writing || !c.expiring[key] && !slices.ContainsFunc(c.keys[key], future) {
				continue
			}
			w.reads = nil
			w.view.forget(c, key)
			files := w.filesOf(c, key)
			w.logf("  %s/%s has %v", c.name, key, files)
			c.keys[key], c.gaps, c.handled[key] = w.redate(c.keys[key], files), true, true
		}
	}
	w.age(w.now())
}

// redate matches a key's files, in order, with the versions that it had.
func (w *world) redate(versions []*version, files []file) (kept []*version) {
	for _, f := range slices.Backward(files) {
		w.require(f.Time.Before(w.now().Add(time.Minute)), "%v is still in the future", f)
		found := false
		for len(versions) > 0 && !found {
			v := versions[len(versions)-1]
			found = v.deleted == f.deleted() && (v.deleted || v.value == w.readFile(f.path) || slices.Contains(w.rotten, path.Base(f.path)))
			if !found && f.deleted() && v.mayHaveExpired {
				break
			}
			w.require(found || v.mayBeCollected, "the repair lost %v", v)
			versions = versions[:len(versions)-1]
			if found {
				v.time, v.written, v.ttlFrom = f.Time, v.written.including(f.Time), v.ttlFrom.including(f.Time)
				v.ttlFrom = v.ttlFrom.including(f.Time.Add(f.TTL - v.ttl)) // Its name has only what was left of a kept TTL.
				kept = append(kept, v)
			}
		}
		w.require(found || f.deleted(), "%v was never written", f)
		if !found {
			kept = append(kept, w.tombstoneOf(f))
		}
	}
	for _, v := range versions {
		w.require(v.mayBeCollected, "the repair lost %v", v)
	}
	slices.Reverse(kept)
	return kept
}
