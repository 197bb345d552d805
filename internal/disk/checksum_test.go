package disk

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// overwrite changes the start of a file. It looks like rot if the modification time is kept.
func (x *fixture) overwrite(v Version, text string, keepTime bool) {
	x.t.Helper()
	f, err := x.FS.OpenRW(x.Path(v))
	require.NoError(x.t, err)
	info, err := f.Stat()
	require.NoError(x.t, err)
	_, err = f.WriteAt([]byte(text), 0)
	if keepTime {
		err = errors.Join(err, f.SetModTime(time.Unix(0, info.ModTime)))
	}
	require.NoError(x.t, errors.Join(err, f.Close()))
}

// copyByHand replaces a file with a copy that has its modification time, and perhaps its attribute.
func (x *fixture) copyByHand(v Version, withAttr bool) {
	x.t.Helper()
	require.NoError(x.t, x.withFile(v, func(old vfs.File, info vfs.Info) error {
		f, err := x.FS.Create(x.Path(v)+"~", x.Perm)
		require.NoError(x.t, err)
		_, err = f.WriteAt([]byte(x.read(x.Path(v))), 0)
		if attr, _ := old.Attr(); withAttr {
			err = errors.Join(err, f.SetAttr(attr))
		}
		return errors.Join(err, f.SetModTime(time.Unix(0, info.ModTime)), f.Close(), x.FS.Replace(x.Path(v)+"~", x.Path(v)))
	}))
}

func (x *fixture) verified(v Version) *VerifiedFile {
	x.t.Helper()
	f, err := x.FS.Open(x.Path(v))
	require.NoError(x.t, err)
	return x.Verified(v, f)
}

func (x *fixture) adopt(v Version) error {
	info, err := x.FS.Lstat(x.Path(v))
	return errors.Join(err, x.Adopt(v, info))
}

// verdict is all that a Dir says about a file.
type verdict struct {
	provenance                          Provenance
	original, edited, verified, damaged bool
}

func (x *fixture) verdict(v Version) (got verdict) {
	x.t.Helper()
	var errs [4]error
	got.provenance, _, errs[0] = x.Provenance(v)
	got.original, errs[1] = x.HasOriginalContent(v)
	got.edited, errs[2] = x.EditedInPlace(v)
	f := x.verified(v)
	_, _, err := vfs.ReadAll(f)
	got.verified, got.damaged, errs[3] = f.Matched(), errors.Is(err, ErrDamaged), vfs.Ignore(err, ErrDamaged)
	require.NoError(x.t, errors.Join(errs[:]...))
	return got
}

func TestWhatIsKnownAboutAFile(t *testing.T) {
	for steps, want := range map[string]verdict{
		"":                       {original: true, verified: true},
		"rot":                    {damaged: true},
		"rot rewrite":            {original: true, verified: true},
		"redirty":                {original: true, verified: true},
		"touch":                  {provenance: Edited, original: true},
		"touch adopt":            {original: true, verified: true},
		"edit":                   {provenance: Edited, edited: true},
		"edit redirty":           {provenance: Edited, edited: true},
		"edit adopt":             {edited: true, verified: true},
		"edit adopt rot":         {edited: true, damaged: true},
		"edit adopt touch":       {provenance: Edited, original: true},
		"edit adopt touch adopt": {original: true, verified: true},
		"rsync":                  {provenance: Imported},
		"rsync adopt":            {verified: true},
		"rsync rewrite":          {original: true, verified: true},
		"cp-a":                   {provenance: Imported, original: true, verified: true},
		"cp-a adopt":             {original: true, verified: true},
		"redate rot":             {damaged: true},
		"cp-a adopt redate":      {original: true, verified: true},
		"cp-a adopt redate rot":  {damaged: true},
		"edit adopt redate rot":  {edited: true, damaged: true},
		"rot cp-a adopt":         {provenance: Imported, damaged: true},
	} {
		t.Run(steps, func(t *testing.T) {
			onEachDisk(t, func(t *testing.T, x *fixture) {
				v := x.place("k")
				do := map[string]func(){
					"rot":   func() { x.overwrite(v, "r", true) },
					"edit":  func() { x.overwrite(v, "e", false) },
					"touch": func() { x.overwrite(v, "v", false) },
					"rsync": func() { x.copyByHand(v, false) },
					"cp-a":  func() { x.copyByHand(v, true) },
					"adopt": func() { require.NoError(t, vfs.Ignore(x.adopt(v), ErrDamaged)) },
					"redate": func() {
						old := v
						v.Time -= int64(time.Hour)
						require.NoError(t, x.Redate(old, v))
					},
					"redirty": func() { require.NoError(t, x.Redirty(v)) },
					"rewrite": func() { require.NoError(t, x.Rewrite(v, []byte("value"))) },
				}
				for step := range strings.FieldsSeq(steps) {
					do[step]()
				}
				assert.Equal(t, want, x.verdict(v))
			})
		})
	}
}

// Git keeps no attributes, so the frozen stores in testdata cannot show these bytes.
func TestTheAttributesOfFormat2(t *testing.T) {
	const (
		own      = "\x01\x02\x03\x04" + "\x05\x00\x00\x00\x00\x00\x00\x00" + "\x06\x00\x00\x00\x00\x00\x00\x00"
		adopted  = own + "\x07\x00\x00\x00\x00\x00\x00\x00"
		original = "\x08\x00\x00\x00" + "\x09\x00\x00\x00\x00\x00\x00\x00"
	)
	sum := Checksum{0x04030201, 5}
	for encoded, want := range map[string]attribute{
		own:                {Checksum: sum, inode: 6, hasOriginal: true, original: sum},
		adopted:            {Checksum: sum, inode: 6, adopted: true, modTime: 7},
		adopted + "\x01":   {Checksum: sum, inode: 6, adopted: true, modTime: 7, cameWithCopy: true},
		adopted + original: {Checksum: sum, inode: 6, adopted: true, modTime: 7, hasOriginal: true, original: Checksum{8, 9}},
	} {
		got, ok := decodeAttribute([]byte(encoded))
		require.True(t, ok)
		assert.Equal(t, want, got)
		assert.Equal(t, encoded, string(want.encode()))
	}
}

func TestWithoutAttributesFilesAreUnverified(t *testing.T) {
	x := join(t, simfs.New(simfs.Options{NoAttrs: true}))
	v := x.place("k")
	assert.Equal(t, verdict{}, x.verdict(v))
	x.overwrite(v, "e", false)
	require.NoError(t, x.adopt(v))
	assert.Equal(t, verdict{provenance: Imported}, x.verdict(v))
}

func TestAFileIsMadeWithoutItsChecksumButNotWithoutItsTime(t *testing.T) {
	onEachDisk(t, func(t *testing.T, x *fixture) {
		x.fail(simfs.SetAttr, syscall.ENOSPC)
		assert.Equal(t, verdict{provenance: Imported}, x.verdict(x.place("a")))

		x.fail(simfs.SetModTime, syscall.EIO)
		v := version("b")
		temp, err := x.Spool(t.Context(), class, strings.NewReader("large"))
		require.NoError(t, err)
		require.ErrorIs(t, x.PublishSpooled(v, temp), syscall.EIO)
		require.ErrorIs(t, x.Place(v, []byte("value")), syscall.EIO)
		_, err = x.FS.Lstat(x.Path(v))
		require.ErrorIs(t, err, fs.ErrNotExist)

		x.fail(simfs.SetModTime, syscall.EPERM)
		assert.Equal(t, "value", x.read(x.Path(x.place("b"))))
	})
}

func TestALargeFileIsVerifiedInAnyOrder(t *testing.T) {
	const part = verifiedAtOnce
	for _, order := range [][]int64{{0, 1, 2}, {2, 1, 0}, {1, 2, 0}} {
		for _, change := range []string{"none", "rot", "edit meanwhile"} {
			x, v := newFixture(t), version("k")
			temp, err := x.Spool(t.Context(), class, bytes.NewReader(make([]byte, 3*part)))
			require.NoError(t, errors.Join(err, x.PublishSpooled(v, temp)))
			if change == "rot" {
				x.overwrite(v, "r", true)
			}
			f := x.verified(v)
			for i, at := range order {
				n, err := f.ReadAt(make([]byte, part), at*part)
				if change == "rot" && i == 2 {
					require.ErrorIs(t, err, ErrDamaged)
					require.Zero(t, n)
					continue
				}
				require.NoError(t, vfs.Ignore(err, io.EOF))
				if change == "edit meanwhile" {
					x.overwrite(v, "e", false)
				}
			}
			assert.True(t, change != "none" || f.Matched())
		}
	}
}

func TestAPowerCutMakesNoDamageOfAnAdoptedEdit(t *testing.T) {
	x := newFixture(t)
	v := x.place("k")
	require.NoError(t, x.process.SyncAll(x.Root))
	x.overwrite(v, "edit", false)
	require.NoError(t, x.adopt(v))
	for seed := range uint64(50) {
		assert.False(t, start(t, x.sim.Cut(seed)).verdict(v).damaged, seed)
	}
}

func TestAChecksumTakesTwoCallsToWriteAndOneToRead(t *testing.T) {
	x := newFixture(t)
	x.place("first")
	var calls []simfs.Op
	x.process.SetHook(func(c simfs.Call) error {
		calls = append(calls, c.Op)
		return nil
	})
	v := x.place("k")
	assert.Equal(t, []simfs.Op{simfs.Write, simfs.Stat, simfs.SetAttr, simfs.SetModTime, simfs.Link, simfs.Close}, calls[len(calls)-6:])
	calls = nil
	_, _, err := vfs.ReadAll(x.verified(v))
	require.NoError(t, err)
	assert.Equal(t, []simfs.Op{simfs.Open, simfs.Stat, simfs.Attr, simfs.Read}, calls)
}
