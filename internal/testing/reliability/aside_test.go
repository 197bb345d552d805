package reliability

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

const handwritten = "written by hand"

// save writes a file as a careful editor does.
func (a *app) save(path string) {
	a.t.Helper()
	a.ok(writeByHand(path, handwritten))
	a.ok(a.proc.SyncFile(path))
	a.ok(a.proc.SyncDir(filepath.Dir(path)))
}

// copiesOfEdit returns the files on a disk that hold what was saved.
func copiesOfEdit(t *testing.T, disk *simfs.Disk) []string {
	t.Helper()
	files, err := readTree(attach(t, disk).dir)
	require.NoError(t, err)
	return files.holding(handwritten)
}

// lateEdits each leave a file that a person wrote and that retention gives up.
var lateEdits = map[string]func(a *app, old persist.Version){
	"superseded": func(a *app, old persist.Version) {
		a.put("d/k", "new")
		a.save(a.Path(old))
	},
	"saved again after GC": func(a *app, old persist.Version) {
		a.put("d/k", "new")
		a.gc()
		a.save(a.Path(old))
	},
	"deleted": func(a *app, old persist.Version) {
		a.del("d/k")
		a.save(a.Path(old))
	},
	"expired": func(a *app, old persist.Version) {
		a.ok(a.SetRetention(background, "a", persist.Retention{Expire: time.Hour}))
		idle(2 * time.Hour)
		a.save(a.Path(old))
	},
	"hidden by a tie": func(a *app, old persist.Version) {
		a.save(strings.TrimSuffix(a.Path(old), "txt") + "md")
	},
	"in a tombstone": func(a *app, _ persist.Version) {
		tombstone := a.del("d/k")
		a.ok(a.Checkpoint(background))
		a.save(a.Path(tombstone))
	},
	"superseded twice": func(a *app, old persist.Version) {
		idle(time.Minute)
		a.put("d/k", "second")
		idle(time.Second)
		a.save(a.Path(old))
		idle(10 * time.Minute)
		a.put("d/k", "third")
	},
	"superseded by a file from the future": func(a *app, old persist.Version) {
		a.ok(writeByHand(versionPath(a.dir, "a/d/k", time.Now().Add(30*time.Second)), "new"))
		idle(10 * time.Second)
		a.save(a.Path(old))
	},
}

func withOldVersion(t *testing.T, disk simfs.Options) (*app, persist.Version) {
	a := launch(t, simfs.New(disk), persist.Options{NoGC: true})
	old := a.put("d/k", "old")
	a.ok(a.Checkpoint(background))
	idle(5 * time.Second)
	return a, old
}

func TestALateEditSurvivesAPowerCutAtEveryStepOfGC(t *testing.T) {
	for name, edit := range lateEdits {
		for diskName, disk := range map[string]simfs.Options{"ext4": ext4, "exFAT": exFAT} {
			timeless(t, name+" on "+diskName, func(t *testing.T) {
				a, old := withOldVersion(t, disk)
				edit(a, old)
				idle(2 * time.Minute)
				a.get("d/k") // an unwatched folder is listed again only when used
				cuts := make(chan *simfs.Disk, 1<<12)
				cut := func() {
					for seed := range uint64(simfs.FixedCuts + 2) {
						cuts <- a.disk.Cut(seed)
					}
				}
				a.proc.SetHook(func(c simfs.Call) error {
					if c.Op.Changes() || c.Op.Flushes() {
						cut()
					}
					return nil
				})
				_, err := a.Collect(background, "a")
				a.ok(err)
				a.proc.SetHook(nil)
				for cut(); len(cuts) > 0; {
					require.NotEmpty(t, copiesOfEdit(t, <-cuts))
				}
				kept := copiesOfEdit(t, a.disk)
				require.Len(t, kept, 1)
				require.Contains(t, kept[0], metaFolder+"/aside/1/a/d/k.")

				a.ok(a.Purge(background, "a", "d/k"))
				for seed := range uint64(simfs.FixedCuts) {
					require.Empty(t, copiesOfEdit(t, a.disk.Cut(seed)))
				}
			})
		}
	}
}

func TestAnEditOfTheCurrentVersionIsOrdinaryGarbageOnceReplaced(t *testing.T) {
	timeless(t, "ext4", func(t *testing.T) {
		a, old := withOldVersion(t, ext4)
		a.save(a.Path(old))
		idle(5 * time.Second)
		a.put("d/k", "new")
		require.Equal(t, 1, a.gc().Versions)
		require.Empty(t, copiesOfEdit(t, a.disk))
	})
}

func TestAnEditThatIsBeingReadKeepsTheVersionThatSupersededIt(t *testing.T) {
	timeless(t, "ext4", func(t *testing.T) {
		a, old := withOldVersion(t, ext4)
		reader, err := a.Open(background, "a", "d/k")
		a.ok(err)
		lateEdits["superseded twice"](a, old)
		a.gc()
		a.ok(reader.Close())
		a.gc()
		require.Len(t, copiesOfEdit(t, a.disk), 1)
		require.Empty(t, a.files().holding("second"))
	})
}

func TestAFileSavedWhileItIsMovedAsideStays(t *testing.T) {
	timeless(t, "ext4", func(t *testing.T) {
		a, old := withOldVersion(t, ext4)
		lateEdits["superseded"](a, old)
		finish := a.stopIn(func() error {
			_, err := a.GC(background)
			return err
		}, on(simfs.Sync, "aside"))
		a.ok(writeByHand(a.Path(old), "saved once more"))
		a.ok(finish())
		files, err := readTree(a.dir)
		a.ok(err)
		require.Len(t, files.holding("saved once more"), 1)
	})
}

func TestABackupsForeignFilesSurviveAPowerCut(t *testing.T) {
	a := newApp(t)
	a.put("d/k", "value")
	a.ok(a.proc.Mkdir(filepath.Join(a.dir, "a", ".drafts"), vfs.Private))
	a.save(filepath.Join(a.dir, "a", ".drafts", "notes.txt"))
	_, err := a.Backup(background, a.proc.Path("backup"), nil)
	a.ok(err)
	files, err := readTree(attach(t, a.disk.Cut(0)).proc.Path("backup"))
	a.ok(err)
	require.Equal(t, []string{"a/.drafts/notes.txt"}, files.holding(handwritten))
}

func TestARepairStaysDoneAfterAPowerCut(t *testing.T) {
	a := newApp(t)
	path := a.Path(a.put("d/k", map[string]int{"n": 1}))
	a.ok(a.Close())
	a.save(path) // which is no JSON
	_, err := persist.Check(background, a.dir, &persist.CheckOptions{Repair: true})
	a.ok(err)
	for seed := range uint64(simfs.FixedCuts) {
		kept := copiesOfEdit(t, a.disk.Cut(seed))
		require.Len(t, kept, 1)
		require.Contains(t, kept[0], metaFolder+"/aside/1/a/d/k.")
	}
}

func TestAVersionGoesAsideIfTheDiskHasLostItsSuccessorByHand(t *testing.T) {
	timeless(t, "ext4", func(t *testing.T) {
		a, _ := withOldVersion(t, ext4)
		a.ok(writeByHand(versionPath(a.dir, "a/d/k", time.Now()), handwritten))
		a.disk.LoseWrites()
		idle(2 * time.Minute)
		_, _ = a.GC(background) // it may hear of the failure through another file
		a.gc()
		files, err := readTree(attach(t, a.disk.Cut(0)).dir + "/" + metaFolder + "/aside")
		a.ok(err)
		require.Len(t, files.holding("old"), 1)
	})
}
