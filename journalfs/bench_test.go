package journalfs_test

import (
	"bytes"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
)

const (
	benchEntries = 500_000
	benchMembers = benchEntries / 30
)

var benchFile = sync.OnceValue(func() []byte {
	file := make([]byte, 0, benchEntries*220)
	for n := range benchEntries {
		file = fmt.Appendf(file, `{"idempotency_key":"order:%d:paid","member":"member:%d","verb":"order.v%d","object":"order:%d",`+
			`"quantity":%d,"context":{"channel":"web","items":%d},"occurred_at":%q}`+"\n",
			n, n%benchMembers, n%8, n, n%500+1, n%5, activity(n).OccurredAt.Format("2006-01-02T15:04:05Z"))
	}
	return file
})

func filled(b *testing.B) *fixture {
	f := fresh(b)
	_, err := f.Import(b.Context(), bytes.NewReader(benchFile()), nil)
	require.NoError(b, err)
	return f.reopen()
}

func perSecond(b *testing.B, entries int) {
	b.ReportMetric(float64(entries)*float64(b.N)/b.Elapsed().Seconds(), "entries/s")
}

func BenchmarkRecord(b *testing.B) {
	for _, writers := range []int{1, 64} {
		b.Run(fmt.Sprint(writers, "writers"), func(b *testing.B) {
			f := fresh(b)
			var next atomic.Int64
			var group sync.WaitGroup
			b.ResetTimer()
			for range writers {
				group.Go(func() {
					for n := next.Add(1); n <= int64(b.N); n = next.Add(1) {
						if _, err := f.Record(b.Context(), activity(int(n))); err != nil {
							b.Error(err)
						}
					}
				})
			}
			group.Wait()
			f.close()
			perSecond(b, 1)
		})
	}
}

func BenchmarkRecordWithALiveProjection(b *testing.B) {
	f := fresh(b)
	require.NoError(b, f.LiveProjections(b.Context(), balances()))
	for n := 0; b.Loop(); n++ {
		f.record(activity(n))
	}
	perSecond(b, 1)
}

func BenchmarkImport(b *testing.B) {
	benchFile()
	for b.Loop() {
		filled(b)
	}
	perSecond(b, benchEntries)
}

// A dump has positions, so it is sorted first.
func BenchmarkImportCSVDump(b *testing.B) {
	dump := filled(b).export(journalfs.CSV)
	for b.Loop() {
		f := fresh(b)
		report, _ := f.importText(dump, plainly)
		require.Equal(b, int64(benchEntries), report.New)
		f.close()
	}
	perSecond(b, benchEntries)
}

func BenchmarkFilled(b *testing.B) {
	f := filled(b)
	count := func(b *testing.B, filter journalfs.Filter) (n int) {
		for _, err := range f.Read(b.Context(), filter) {
			n++
			if err != nil {
				b.Fatal(err)
			}
		}
		return n
	}
	b.Run("Replay", func(b *testing.B) {
		for b.Loop() {
			require.Equal(b, benchEntries, count(b, journalfs.Filter{}))
		}
		perSecond(b, benchEntries)
	})
	b.Run("OneMember", func(b *testing.B) {
		for n := 0; b.Loop(); n += 997 {
			if count(b, journalfs.Filter{Member: fmt.Sprint("member:", n%benchMembers)}) < 30 {
				b.Fatal("entries are missing")
			}
		}
	})
	for _, by := range []journalfs.Grouping{journalfs.ByVerb, journalfs.ByDay, journalfs.ByMember} {
		b.Run("TotalsBy/"+string(by), func(b *testing.B) {
			for b.Loop() {
				_, err := f.TotalsBy(b.Context(), journalfs.Filter{}, by)
				require.NoError(b, err)
			}
		})
	}
	b.Run("ImportAgain", func(b *testing.B) {
		for b.Loop() {
			report, err := f.Import(b.Context(), bytes.NewReader(benchFile()), nil)
			require.NoError(b, err)
			require.Zero(b, report.New)
		}
		perSecond(b, benchEntries)
	})
	b.Run("Rebuild", func(b *testing.B) {
		p := balances()
		p.BatchSize = 0
		for b.Loop() {
			require.NoError(b, f.Rebuild(b.Context(), p, time.Time{}))
		}
		perSecond(b, benchEntries)
	})
	next := 0
	b.Run("OpenAndRecord", func(b *testing.B) {
		for b.Loop() {
			j, err := journalfs.Open(f.db, atNoon())
			require.NoError(b, err)
			next++
			_, err = j.Record(b.Context(), activity(next))
			require.NoError(b, err)
			require.NoError(b, j.Close())
		}
	})
}
