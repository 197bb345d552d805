package mishaps

import (
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// noticeTime is how long a running store may take to see a change by hand.
const noticeTime = 2 * time.Second

// byHand prepares for a person's change, which sometimes finds the store closed.
func (w *world) byHand() {
	w.freeDisk()
	w.recoverStore()
	if w.oneIn(5) {
		w.closeAll()
	} else if w.deferred {
		w.sleep(1100 * time.Millisecond)
	}
	w.deferred = false
}

// afterHand gives the store time to notice a change, or crashes before it has had that.
func (w *world) afterHand(c *class, key string) {
	c.handled[key] = true
	if w.oneIn(4) {
		w.cutPower()
	} else {
		w.sleep(noticeTime)
	}
	if w.oneIn(2) {
		w.verifyKey(w.anyProcess(), c, key)
	}
}

// checkpoint retires the commit log, from which a crash would bring back files that were removed.
func (w *world) checkpoint() {
	w.freeDisk()
	for _, p := range w.processes[:2] {
		if p != nil {
			w.logf("  %v: Checkpoint", p)
			w.must(p.Checkpoint(w.ctx))
			return
		}
	}
}

// newestFile returns the file of a key's value, and its version in the model, or nil.
func (w *world) newestFile(c *class, key string) (file, *version) {
	files := w.filesOf(c, key)
	if len(files) == 0 || files[len(files)-1].deleted() {
		return file{}, nil
	}
	f := files[len(files)-1]
	return f, c.versionAt(key, f.Time)
}

// editFile saves a value's file, in place or by renaming a new file over it.
func (w *world) editFile() {
	w.byHand()
	c, key := w.usedKey()
	if w.oneIn(2) {
		w.verifyKey(w.anyProcess(), c, key)
	}
	f, v := w.newestFile(c, key)
	if v == nil {
		return
	}
	v.value, v.byHand = w.newValue(), true
	if f := &w.follower; w.options.NoWatcher && f.process != nil && f.class == c.name {
		f.keys = nil // In a polled folder, a running watch reports no edits.
	}
	inPlace := w.oneIn(2)
	w.logf("edit %v to %s, in place: %t", f, brief(v.value), inPlace)
	if inPlace {
		w.writeFile(f.path, v.value, w.now())
	} else {
		w.saveAs(f.path, v.value)
	}
	w.afterHand(c, key)
}

func (w *world) saveAs(name, content string) {
	draft := path.Dir(name) + "/draft~"
	w.writeFile(draft, content, w.now())
	w.must(w.shell.Replace(w.shell.Path(draft), w.shell.Path(name)))
	w.syncFolders(name)
}

// addFile copies in a file whose name makes it the key's newest.
func (w *world) addFile() {
	w.byHand()
	c, key := w.anyKey()
	if !isSet(w.now()) {
		return
	}
	v := &version{time: w.now().Add(-time.Millisecond), value: w.newValue(), byHand: true}
	for _, f := range w.filesOf(c, key) {
		if !f.Time.Before(v.time) {
			v.time = f.Time.Add(time.Microsecond)
		}
	}
	v.written = w.intervalOf(w.now(), v.time)
	v.written.behind = true // The store dates writes under a clock that is behind just after its last, where this may be too.
	if !v.time.Before(w.highest) && v.time.Sub(w.highest) <= time.Second {
		v.written.latest = time.Time{} // A correction that is yet to be recorded covers that second.
	}
	name := versionPrefix(c, key, v.time) + ".txt"
	w.logf("add %s with %s", name, brief(v.value))
	w.saveAs(storeDir+"/"+name, v.value)
	w.addVersion(c, key, v)
	w.view.show(c, key, v)
	w.afterHand(c, key)
}

// removeFile removes a key's newest file, so that the one before it counts.
func (w *world) removeFile() {
	w.byHand()
	c, key := w.usedKey()
	if w.oneIn(2) {
		w.checkpoint()
	}
	files := w.filesOf(c, key)
	if len(files) == 0 {
		return
	}
	w.learnFiles(c, key)
	f := files[len(files)-1]
	w.logf("rm %v, of %v", f, files)
	w.must(w.shell.Remove(w.shell.Path(f.path)))
	w.syncFolders(f.path)
	w.dropVersion(c, key, f.Time)
	w.sleep(noticeTime)
	w.checkpoint()
	w.learnFiles(c, key)
	w.verifyKey(w.anyProcess(), c, key)
}

// dropVersion takes a version whose file has been removed out of the model.
func (w *world) dropVersion(c *class, key string, t time.Time) {
	c.keys[key] = slices.DeleteFunc(c.keys[key], func(v *version) bool { return v.time.Equal(t) })
	c.gaps, c.handled[key] = true, true
	w.view.forget(c, key)
	for _, v := range c.keys[key] {
		v.lapsed = false
	}
	w.age(w.now())
}

// learnFiles keeps in the model those versions of a key that GC has left.
func (w *world) learnFiles(c *class, key string) {
	w.syncFolders(storeDir + "/" + c.name + "/" + key) // Or a power cut could bring the others back.
	var left []*version
	for _, f := range w.filesOf(c, key) {
		v := c.versionAt(key, f.Time)
		if v == nil {
			w.require(f.deleted() && c.expiring[key], "%v should not be there", f)
			v = w.tombstoneOf(f)
		}
		left = append(left, v)
	}
	for _, v := range c.keys[key] {
		w.require(v.mayBeCollected || slices.Contains(left, v), "%v is lost", v)
	}
	c.keys[key] = left
	w.age(w.now())
}

func (w *world) learnAllFiles() {
	for _, c := range w.classes {
		for _, key := range keyNames {
			w.learnFiles(c, key)
		}
	}
}

// tombstoneOf returns the version of a tombstone with which GC has marked an expiry.
func (w *world) tombstoneOf(f file) *version {
	return &version{time: f.Time, deleted: true, written: w.intervalOf(w.now(), f.Time), mayBeCollected: true}
}

// moveClass renames a class's folder, which takes its retention along.
func (w *world) moveClass() {
	w.byHand()
	w.checkpoint()
	c, name := pick(w, w.classes...), fmt.Sprint("moved", w.step)
	w.logf("mv %s %s", c.name, name)
	w.must(w.shell.Rename(w.shell.Path(storeDir+"/"+c.name), w.shell.Path(storeDir+"/"+name)))
	w.must(w.shell.SyncDir(w.shell.Path(storeDir)))
	old := &class{name: c.name}
	w.view.forget(c, keyNames...)
	c.name = name
	w.expiryChanged = w.expiryChanged || c.retention.Expire > 0
	c.handleAll()
	w.sleep(noticeTime)
	w.verifyKey(w.anyProcess(), old, pick(w, keyNames...))
}

// copyStore goes on with a copy that has the files' content and nothing else, as after cp -r.
func (w *world) copyStore() {
	if len(w.rotten) > 0 {
		return // The copy would make the rot an edit.
	}
	w.closeAll()
	dir, bare := fmt.Sprint("data/copy", w.step), w.oneIn(3)
	w.logf("cp -r, without .fsjournal: %t", bare)
	w.copyTree(storeDir, dir, false)
	if bare {
		w.must(vfs.RemoveTree(w.shell, w.shell.Path(dir+"/.fsjournal")))
		w.syncFolders(dir + "/.fsjournal")
	}
	w.replaceStore(dir)
	for _, v := range w.versions() {
		v.byHand = true
		if bare { // Only its name says when it was written.
			v.written, v.ttlFrom = v.written.including(v.time), v.ttlFrom.including(v.time)
			v.written.behind = v.written.behind || !isSet(w.now())
			v.ttlFrom.behind = v.ttlFrom.behind || !isSet(w.now())
		}
	}
	for _, c := range w.classes {
		c.handleAll()
		c.gaps = c.gaps || bare
	}
	w.learnAllFiles() // Without .fsjournal, nothing records what GC has removed.
	w.copied = true
	w.process(0)
}

// snapshotOrRollBack copies the closed store with cp -a, or puts that copy back in its place.
func (w *world) snapshotOrRollBack() {
	const dir = "data/snapshot"
	w.closeAll()
	if w.snapshot == nil {
		w.logf("cp -a to a snapshot")
		w.copyTree(storeDir, dir, true)
		w.snapshot = new(w.clone())
		return
	}
	w.logf("the snapshot replaces the store")
	w.replaceStore(dir)
	w.rollBack(w.snapshot)
	w.snapshot = nil
}

// rot flips a bit in a value or in the journal, and leaves the file's size and time as they were.
func (w *world) rot() {
	if w.options.NoAttrs {
		return // Such a disk has no checksums.
	}
	w.byHand()
	c, key := w.usedKey()
	f, v := w.newestFile(c, key)
	if recent := w.filesBelow(storeDir + "/journal/recent"); len(recent) > 0 && !w.copied && w.oneIn(3) {
		f.path = recent[len(recent)-1]
		f.File, _ = keys.ParseFile(path.Base(f.path))
	} else if v == nil || v.byHand {
		return
	}
	content := []byte(w.readFile(f.path))
	if len(content) == 0 || slices.Contains(w.rotten, path.Base(f.path)) {
		return
	}
	at := w.rng.IntN(len(content))
	content[at] ^= 1
	w.logf("byte %d of %v rots", at, f)
	info, err := w.shell.Stat(w.shell.Path(f.path))
	w.must(err)
	w.disk.Overflow(func() { w.writeFile(f.path, string(content), time.Unix(0, info.ModTime)) })
	w.rotten = append(w.rotten, path.Base(f.path))
}
