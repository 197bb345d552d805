package backup

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/wal"
)

const someVersion = "c/d/k.20270102T143605_123456789Z.txt"

// archiveOf returns an archive that has the right checksums, whatever members it is given.
func archiveOf(t testing.TB, h header, members ...tar.Header) []byte {
	var out bytes.Buffer
	h.Time = time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)
	w, err := newArchiveWriter(&out, h)
	require.NoError(t, err)
	for _, m := range members {
		require.NoError(t, w.tar.WriteHeader(&m))
		if m.Typeflag == tar.TypeReg {
			sum, err := disk.Fill(t.Context(), inOrder{w.tar}, strings.NewReader(strings.Repeat("x", int(m.Size))))
			require.NoError(t, err)
			require.NoError(t, w.list.add(filepath.FromSlash(m.Name), sum))
		}
	}
	require.NoError(t, w.finish(wal.Past{LastTime: h.Time.UnixNano()}, nil))
	return out.Bytes()
}

func file(name string) tar.Header { return tar.Header{Typeflag: tar.TypeReg, Name: name, Size: 3} }

func link(name, to string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: to}
}

func smallIncrement(t testing.TB) []byte {
	return archiveOf(t, header{Previous: "earlier"}, file(someVersion), file("c/é"), link("c/link", "d"))
}

func verify(t testing.TB, archive []byte) (*manifest, error) {
	r, err := openArchive("archive", bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	m := new(manifest)
	return m, r.readEntries(t.Context(), m, filter(everything).withoutError)
}

func TestAnArchiveSurvivesNoCutAndNoChangedByte(t *testing.T) {
	for _, archive := range [][]byte{smallIncrement(t), archiveOf(t, header{}, file(someVersion))} {
		want, err := verify(t, archive)
		require.NoError(t, err)
		isBase := len(archive) > 100<<10
		for i := range archive {
			if isBase && (i < len(archive)-6*tarBlock && i%(50*tarBlock) != 0 || i%16 != 0) || i%3 == 2 {
				continue
			}
			_, err := verify(t, archive[:i])
			require.ErrorIs(t, err, disk.ErrDamaged, "cut at %d", i)
			archive[i] ^= 1
			got, err := verify(t, archive)
			archive[i] ^= 1
			if err == nil && isBase && i >= len(archive)-5*tarBlock { // no checksum covers the padding around the last member
				require.Equal(t, want, got)
			} else if !errors.Is(err, store.ErrFormat) {
				require.ErrorIs(t, err, disk.ErrDamaged, "changed at %d", i)
			}
		}
	}
}

func filesBelow(t testing.TB, dir string) (names []string) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		names = append(names, path)
		return err
	}))
	return names
}

func TestABadArchiveIsRefusedAndLeavesNothing(t *testing.T) {
	parent := t.TempDir()
	outside := filepath.Join(parent, "outside")
	require.NoError(t, os.Mkdir(outside, 0o700))
	of := func(members ...tar.Header) []byte { return archiveOf(t, header{}, members...) }
	good := of(file(someVersion))
	replaced := func(old, with string) []byte { return bytes.Replace(good, []byte(old), []byte(with), 1) }
	withAttribute, large := file("c/a"), file("c/.retention.json")
	withAttribute.PAXRecords, large.Size = map[string]string{"SCHILY.xattr.user.a": "b"}, maxMetaSize+1
	var huge bytes.Buffer
	huge.Write(good[:4*tarBlock])
	require.NoError(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "c/a", Size: 1 << 60}))

	for _, c := range []struct {
		archive []byte
		want    string
	}{
		{nil, "it is empty"},
		{[]byte("\x28\xb5\x2f\xfd"), "'zstd -dc'"},
		{[]byte("\x1f\x8b\x08"), "compressed with gzip"},
		{[]byte("\x85\x01\x0c"), "compressed or encrypted"},
		{append([]byte("\xff\xfe"), good...), "saved as text"},
		{bytes.ReplaceAll(good, []byte("\n"), []byte("\r\n")), "line ends"},
		{good[:100], "cut off"},
		{append([]byte("Welcome\n"), good...), "remove those 8 bytes"},
		{good[2*tarBlock:], "packed it again"},
		{good[:len(good)-1], "cut off"},
		{huge.Bytes(), "cut off"},
		{append(good[:len(good):len(good)], good...), "other data follows"},
		{replaced("xxx", "xyx"), filepath.FromSlash(someVersion) + " is damaged"},
		{replaced(`"archive":1`, `"archive":2`), "version 2"},
		{replaced(`"fsjournal 2"`, `"fsjournal 3"`), "fsjournal 3"},
		{smallIncrement(t), "is an increment"},
		{of(file("../outside/a")), "not a path within a class"},
		{of(file("c/../../outside/a")), "not a path within a class"},
		{of(file("c/../.fsjournal/head")), "not a path within a class"},
		{of(file(filepath.ToSlash(outside) + "/a")), "not a path within a class"},
		{of(file("top")), "not a path within a class"},
		{of(file(".git/config")), "not a path within a class"},
		{of(link("c", outside), file("c/a")), "not a path within a class"},
		{of(link("c/d", outside), file("c/d/a")), filepath.Join("c", "d")},
		{of(link("c/d", outside), link("c/d/a", "b")), filepath.Join("c", "d")},
		{of(link("c/a", outside+"/a"), file("c/a")), "twice"},
		{of(file("c/a"), file("c/a")), "twice"},
		{of(file("c/a"), file("c/a/b")), "cannot be kept beside"},
		{of(link(".fsjournal/clock.json", outside+"/a")), "of a kind"},
		{of(file(".fsjournal/page")), "does not belong"},
		{of(file(".fsjournal/format")), "does not belong"},
		{of(tar.Header{Typeflag: tar.TypeLink, Name: "c/a", Linkname: "../outside/a"}), "of a kind"},
		{of(tar.Header{Typeflag: tar.TypeFifo, Name: "c/a"}), "of a kind"},
		{of(withAttribute), "no backup uses"},
		{of(large), "may have"},
		{of(file("c/" + strings.Repeat("a/", maxPath) + "a")), "bytes long"},
	} {
		_, err := Restore(t.Context(), Source{Stream: bytes.NewReader(c.archive)}, filepath.Join(parent, "store"), store.Options{}, nil)
		assert.ErrorContains(t, err, c.want)
		require.Equal(t, []string{parent, outside}, filesBelow(t, parent), c.want)
	}
}

func TestAFailureToReadIsNoDamageAndFailsEvenAtTheEnd(t *testing.T) {
	archive, broken := archiveOf(t, header{}, file(someVersion)), errors.New("the decryption failed")
	for _, at := range []int{0, 700, 2600, len(archive)} {
		stream := io.MultiReader(bytes.NewReader(archive[:at]), iotest.ErrReader(broken))
		_, err := Restore(t.Context(), Source{Stream: stream}, t.TempDir(), store.Options{}, nil)
		require.ErrorIs(t, err, broken)
		require.NotErrorIs(t, err, disk.ErrDamaged)
	}
}

// requireSafe requires that what a sink was given lies under a class, or is a file of settings.
func requireSafe(t *testing.T, m *manifest) {
	require.NoError(t, m.each(func(name string, f archived) error {
		require.True(t, filepath.IsLocal(name) && filepath.Clean(name) == name && filepath.Dir(name) != ".", name)
		require.True(t, name[0] != '.' || isCopiedMeta(name) && f.linkTo == "", name)
		return nil
	}))
}

func FuzzArchive(f *testing.F) {
	good := smallIncrement(f)
	f.Add(good)
	f.Add(archiveOf(f, header{Previous: "earlier"}, file("c/../../a"), file("c/.retention.json")))
	f.Fuzz(func(t *testing.T, archive []byte) {
		m, err := verify(t, archive)
		if err != nil && !errors.Is(err, store.ErrFormat) {
			require.ErrorIs(t, err, disk.ErrDamaged)
		}
		if m != nil {
			requireSafe(t, m)
		}
	})
}

// FuzzMembers gets past the checksums of tar's headers, which stop most of what FuzzArchive tries.
func FuzzMembers(f *testing.F) {
	f.Add(byte(tar.TypeSymlink), "c/d", "..", someVersion)
	f.Add(byte(tar.TypeReg), ".fsjournal/clock.json", "", "c/../a")
	f.Fuzz(func(t *testing.T, kind byte, name, linkTo, second string) {
		members := []tar.Header{{Typeflag: kind, Name: name, Linkname: linkTo}, file(second)}
		for _, m := range members {
			if tar.NewWriter(io.Discard).WriteHeader(&m) != nil || strings.HasSuffix(m.Name, "/") {
				return
			}
		}
		m, err := verify(t, archiveOf(t, header{Previous: "earlier"}, members...))
		if err != nil {
			require.ErrorIs(t, err, disk.ErrDamaged)
		}
		requireSafe(t, m)
	})
}
