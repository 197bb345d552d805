package disk

import (
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

func TestADraftShowsOnlyOncePublishedAndReplacesNothing(t *testing.T) {
	onEachDisk(t, func(t *testing.T, x *fixture) {
		v, handles := version("d/k"), x.process.Handles()
		for i, content := range []string{"first", "second"} {
			draft, err := x.Draft(v.Folder(), []byte(content))
			require.NoError(t, err)
			assert.Equal(t, i > 0, slices.Contains(x.roles(v.Folder()), VersionFile))
			require.NoError(t, draft.Publish(v))
			draft.Discard()
		}
		assert.Equal(t, "first", x.read(x.Path(v)))
		assert.Equal(t, []Role{VersionFile}, x.roles(v.Folder()))
		assert.Equal(t, handles, x.process.Handles())
		info, err := x.FS.Lstat(x.Path(v))
		require.NoError(t, err)
		assert.True(t, v.Untouched(info))
	})
}

func TestAFailedDraftLeavesNothing(t *testing.T) {
	onEachDisk(t, func(t *testing.T, x *fixture) {
		handles := x.process.Handles()
		x.fail(simfs.Write, simfs.Partly(syscall.ENOSPC))
		_, err := x.Draft(class, []byte("value"))
		require.ErrorIs(t, err, syscall.ENOSPC)
		assert.Empty(t, x.roles(class))
		assert.Equal(t, handles, x.process.Handles())
	})
}

func TestADraftIsSuspectAfterAFailedFlushOrANewWriter(t *testing.T) {
	x := newFixture(t)
	for _, event := range []func(){func() { x.Page().Session.Add(1) }, func() { x.Page().Suspect.Store(1) }} {
		draft, err := x.Draft(class, nil)
		require.NoError(t, err)
		assert.False(t, draft.Suspect())
		event()
		assert.True(t, draft.Suspect())
		draft.Discard()
	}
}

func TestPlaceFallsBackToARenameWhereLinksAreRefused(t *testing.T) {
	x := newFixture(t)
	x.fail(simfs.Link, errors.ErrUnsupported)
	assert.Equal(t, "value", x.read(x.Path(x.place("k"))))
}

func TestPlaceMakesAFolderAgainThatWasRemovedByHand(t *testing.T) {
	x := newFixture(t)
	x.place("d/old")
	require.NoError(t, vfs.RemoveTree(x.FS, x.FolderPath(class)))
	assert.Equal(t, "value", x.read(x.Path(x.place("d/new"))))
}

func TestAFolderWhoseNameIsTakenIsRefused(t *testing.T) {
	x := join(t, simfs.New(simfs.Options{Fold: true}))
	x.place("d/k")
	require.NoError(t, vfs.Touch(x.FS, x.In(class, "file"), x.Perm))
	require.ErrorIs(t, x.Place(version("D/k"), nil), ErrTaken)
	require.ErrorIs(t, x.Place(version("file/k"), nil), ErrTaken)
}

func TestPruneStopsAtAFileAndAtTheClass(t *testing.T) {
	x := newFixture(t)
	deep, shallow := x.place("a/b/c/k"), x.place("a/k")
	require.NoError(t, errors.Join(x.FS.Remove(x.Path(deep)), x.Prune(deep.Folder())))
	assert.Equal(t, []Role{VersionFile}, x.roles(shallow.Folder()))
	require.NoError(t, errors.Join(x.FS.Remove(x.Path(shallow)), x.Prune(deep.Folder())))
	assert.Empty(t, x.roles(class))
	assert.Contains(t, x.roles(Folder{}), Subfolder)
}

func TestASpooledFileIsDurableBeforeItIsPublished(t *testing.T) {
	onEachDisk(t, func(t *testing.T, x *fixture) {
		v := version("d/k")
		temp, err := x.Spool(t.Context(), v.Folder(), strings.NewReader("large"))
		require.NoError(t, err)

		after := start(t, x.sim.Cut(0))
		for range 2 { // a recovery may be cut off, and do it again
			require.NoError(t, after.PublishSpooled(v, temp))
			require.NoError(t, after.DropSpooled(v.Folder(), temp))
		}
		assert.Equal(t, "large", after.read(after.Path(v)))
		assert.Equal(t, []Role{VersionFile}, after.roles(v.Folder()))
	})
}

func TestAFailedSpoolLeavesNothingOrLeavesItToGC(t *testing.T) {
	x := newFixture(t)
	spool := func() {
		_, err := x.Spool(t.Context(), class, io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF)))
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	}
	spool()
	assert.Empty(t, x.roles(class))
	assert.False(t, x.HasAbandoned())

	x.fail(simfs.Remove, syscall.EIO)
	spool()
	assert.True(t, x.HasAbandoned())
	var temp string
	require.NoError(t, x.List(class, func(e Entry) { temp = e.Name }))
	orphaned, err := x.Orphaned(temp)
	require.NoError(t, err)
	assert.True(t, orphaned)
}

func TestAFlushedSetSurvivesAPowerCut(t *testing.T) {
	for _, count := range []int{2, manyFlushes + 1} {
		onEachDisk(t, func(t *testing.T, x *fixture) {
			require.NoError(t, x.OpenVolume())
			var set FlushSet
			set.AddFile(version("removed/meanwhile"))
			for i := range count {
				set.AddFile(x.place("a/b/" + strconv.Itoa(i)))
			}
			require.NoError(t, x.Flush(&set))
			assert.Equal(t, count > manyFlushes && x.HasVolume(), set.Proven(Folder{"c", "a/b/"}))

			after := start(t, x.sim.Cut(0))
			for i := range count {
				assert.Equal(t, "value", after.read(after.Path(version("a/b/"+strconv.Itoa(i)))))
			}
		})
	}
}

func TestOnlyAVolumeOpenedBeforeAWriteErrorHearsOfIt(t *testing.T) {
	early := newFixture(t)
	late := join(t, early.sim)
	require.NoError(t, early.OpenVolume())
	var set FlushSet
	for i := range manyFlushes {
		set.AddFile(early.place(strconv.Itoa(i)))
	}
	early.sim.LoseWrites()
	require.NoError(t, late.Flush(&set))
	assert.False(t, set.Proven(class))
	require.ErrorIs(t, early.Flush(&set), syscall.EIO)
	assert.False(t, set.Proven(class))
}

func TestMoveAsideKeepsFilesOfOneNameApartAndDurable(t *testing.T) {
	x := newFixture(t)
	v := version("k")
	for _, content := range []string{"1", "2"} {
		require.NoError(t, x.Place(v, []byte(content)))
		_, err := x.MoveAside(x.Path(v))
		require.NoError(t, err)
	}
	assert.Empty(t, x.roles(class))
	after := start(t, x.sim.Cut(0))
	for _, number := range []string{"1", "2"} {
		assert.Equal(t, number, after.read(At(vfs.Join(after.Meta(AsideFolder), number)).Path(v)))
	}
}
