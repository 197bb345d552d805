package changelog

import (
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

func batchOf(gen uint32) Batch {
	v := disk.Version{Key: disk.Key{Class: "c", Name: "key" + strconv.Itoa(int(gen))}, Time: -1, Ext: "txt", TTL: time.Hour}
	return Batch{Mark{StartOf(gen).Pos + 50, gen}, []Change{{Version: v, Kind: Noted, Expired: true, Edited: 7}}}
}

// filled returns a log of small segments, in which every odd generation has a batch.
func filled(t *testing.T, generations uint32) (l Log, all []Batch) {
	oldSegment, oldMax := segmentSize, maxSize
	segmentSize, maxSize = 300, 1500
	t.Cleanup(func() { segmentSize, maxSize = oldSegment, oldMax })
	l = Log{Dir: disk.At(t.TempDir()), History: 1}
	l.Dir.Perm = vfs.Private
	require.NoError(t, os.Mkdir(l.Dir.MetaPath(), 0o700))
	for ; l.Retired < generations; l.Retired++ {
		var batches []Batch
		if l.Retired%2 == 0 {
			batches = append(batches, batchOf(l.Retired+1))
		}
		require.NoError(t, l.Append([]Batch{batchOf(999), batchOf(999)})) // an attempt that does not count
		require.NoError(t, l.Append(batches))
		all = append(all, batches...)
	}
	return l, all
}

func readAll(l Log, after Mark) (all []Batch, err error) {
	all = []Batch{}
	for gen := after.Generation(); gen <= l.Retired && err == nil; {
		var batches []Batch
		batches, gen, err = l.Read(after, gen)
		for _, batch := range batches {
			all, after = append(all, batch), batch.Mark
		}
	}
	return all, err
}

// requireWholeOrTooOld checks every cursor, and returns how many are too old.
func requireWholeOrTooOld(t *testing.T, l Log, all []Batch) (tooOld int) {
	t.Helper()
	oldest, err := l.Oldest()
	require.NoError(t, err)
	for i, batch := range all {
		rest, err := readAll(l, batch.Mark)
		if err != nil && batch.Pos < oldest.Pos {
			require.ErrorIs(t, err, ErrTooOld)
			tooOld++
			continue
		}
		require.NoError(t, err)
		require.Equal(t, all[i+1:], rest)
	}
	return tooOld
}

func TestSizeIsBounded(t *testing.T) {
	l, all := filled(t, 60)
	assert.InDelta(t, 18, requireWholeOrTooOld(t, l, all), 3)
	_, err := readAll(l, Mark{all[len(all)-1].Pos, 0})
	assert.ErrorIs(t, err, ErrDiverged)
}

func TestDamageNeverSkipsAChange(t *testing.T) {
	l, all := filled(t, 14)
	require.Zero(t, requireWholeOrTooOld(t, l, all))
	firsts, _, err := l.list()
	require.NoError(t, err)
	for _, path := range l.paths(firsts) {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		for i := 0; i < len(data); i += 7 {
			data[i] ^= 1
			require.NoError(t, os.WriteFile(path, data, 0o600))
			requireWholeOrTooOld(t, l, all)
			data[i] ^= 1
		}
		require.NoError(t, os.WriteFile(path, data, 0o600))
	}
}

func TestLaterGenerationsAreLeftFromBeforeARestore(t *testing.T) {
	l, all := filled(t, 14)
	l.Retired = 3
	require.NoError(t, l.Append([]Batch{batchOf(4)}))
	l.Retired++
	require.Zero(t, requireWholeOrTooOld(t, l, append(all[:2], batchOf(4))))
}

func TestEraseKeepsCursorsAndOtherKeys(t *testing.T) {
	l, all := filled(t, 14)
	require.NoError(t, l.Erase(func(k disk.Key) bool { return k.Name == "key3" || k.Name == "key11" }))
	all[1].Changes = nil
	all[5].Changes = []Change{{Version: disk.Version{Key: disk.Key{Class: "c"}}, Kind: Purged}}
	require.Zero(t, requireWholeOrTooOld(t, l, all))
}

func FuzzDecode(f *testing.F) {
	body := encodeBatches([]Batch{batchOf(1), batchOf(2)})
	f.Add(body)
	f.Add(block{body: body}.appendTo(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		if b, ok := parseBlock(data); ok {
			require.Equal(t, data[:b.size()], b.appendTo(nil))
		}
		if batches, ok := decodeBatches(data); ok {
			again, _ := decodeBatches(encodeBatches(batches))
			require.Equal(t, batches, again)
		}
	})
}
