package journalfs_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
)

func (f *fixture) groups(filter journalfs.Filter, zone *time.Location, by ...journalfs.Grouping) (list []journalfs.Group) {
	f.t.Helper()
	for g, err := range f.Groups(f.t.Context(), filter, journalfs.Breakdown{By: by, Zone: zone}) {
		require.NoError(f.t, err)
		list = append(list, g)
	}
	return list
}

func TestPeriodsFollowTheZonesClocks(t *testing.T) {
	for _, c := range []struct {
		zone, around string
		by           journalfs.Grouping
		want         string // each period's name and its length in quarters of an hour, but for the first and last
	}{
		{"Europe/Berlin", "2026-10-25T01:00:00Z", journalfs.ByHour, "2026-10-25T02:00:00+02:00 4, 2026-10-25T02:00:00+01:00 4, 2026-10-25T03:00:00+01:00 4"},
		{"Europe/Berlin", "2026-03-29T01:00:00Z", journalfs.ByHour, "2026-03-29T01:00:00+01:00 4, 2026-03-29T03:00:00+02:00 4"},
		{"Europe/Berlin", "2026-10-25T01:00:00Z", journalfs.ByDay, "2026-10-24 96, 2026-10-25 100, 2026-10-26 96"},
		{"Europe/Berlin", "2040-12-31T12:00:00Z", journalfs.ByHour, "2040-12-31T13:00:00+01:00 4"},
		{"Asia/Kathmandu", "2026-01-01T00:00:00Z", journalfs.ByHour, "2026-01-01T05:00:00+05:45 4, 2026-01-01T06:00:00+05:45 4"},
		{"Australia/Lord_Howe", "2026-04-04T15:00:00Z", journalfs.ByHour, "2026-04-05T01:00:00+11:00 4, 2026-04-05T01:30:00+10:30 2, 2026-04-05T02:00:00+10:30 4"},
		{"Pacific/Chatham", "2026-04-04T14:00:00Z", journalfs.ByHour, "2026-04-05T03:00:00+13:45 3, 2026-04-05T02:45:00+12:45 1, 2026-04-05T03:00:00+12:45 4"},
		{"America/Havana", "2026-03-08T05:00:00Z", journalfs.ByDay, "2026-03-07 96, 2026-03-08 92"},
		{"America/Havana", "2026-11-01T05:00:00Z", journalfs.ByDay, "2026-10-31 96, 2026-11-01 100"},
		{"Pacific/Apia", "2011-12-30T10:00:00Z", journalfs.ByDay, "2011-12-29 96, 2011-12-31 96"},
		{"America/New_York", "2027-01-01T00:00:00Z", journalfs.ByWeek, "2026-W53 672"},
		{"America/New_York", "2026-03-15T00:00:00Z", journalfs.ByMonth, "2026-03 2972"},
	} {
		zone, err := time.LoadLocation(c.zone)
		require.NoError(t, err)
		around, err := time.Parse(time.RFC3339, c.around)
		require.NoError(t, err)
		reach := map[journalfs.Grouping]int{journalfs.ByHour: 20, journalfs.ByDay: 300, journalfs.ByWeek: 700, journalfs.ByMonth: 1800}[c.by]
		var file strings.Builder
		file.WriteString("key,member,verb,occurred_at\n")
		for n := -reach; n < reach; n++ {
			fmt.Fprintf(&file, "k%d,user:1,tick,%d\n", n, around.Unix()+int64(n)*15*60)
		}
		f := open(t, t.TempDir(), nil, &journalfs.Options{Clock: func() time.Time { return around.AddDate(1, 0, 0) }})
		f.importText(file.String(), journalfs.ImportOptions{})
		groups := f.groups(journalfs.Filter{}, zone, c.by)
		var got []string
		for i, g := range groups[1 : len(groups)-1] {
			got = append(got, fmt.Sprint(g.Names[0], " ", g.Count))
			assert.Equal(t, groups[i].End.Unix(), g.Start.Unix(), g.Names)
			assert.Equal(t, time.Duration(g.Count)*15*time.Minute, g.End.Sub(g.Start), g.Names)
		}
		assert.Contains(t, strings.Join(got, ", "), c.want)
	}
}

func TestAPeriodMayStartBefore1970(t *testing.T) {
	f := fresh(t)
	f.importText("key,member,verb,occurred_at\na,user:1,tick,@0\nb,user:1,tick,1970-01-05 05:00\n", journalfs.ImportOptions{})
	for by, want := range map[journalfs.Grouping][2]string{
		journalfs.ByHour: {"1969-12-31T19:00:00-05:00", "1970-01-05T00:00:00-05:00"}, journalfs.ByDay: {"1969-12-31", "1970-01-05"},
		journalfs.ByWeek: {"1970-W01", "1970-W02"}, journalfs.ByMonth: {"1969-12", "1970-01"},
	} {
		groups := f.groups(journalfs.Filter{}, time.FixedZone("", -5*60*60), by)
		require.Len(t, groups, 2)
		assert.Equal(t, want, [2]string{groups[0].Names[0], groups[1].Names[0]})
	}
}

func TestGroupsAreTheSameWhateverFitsInMemory(t *testing.T) {
	f := fresh(t).layered()
	odd := activity(100)
	odd.Member, odd.Object = "user:1\x00", "page:\U0010ffff"
	f.record(odd)
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		f.cancel(fmt.Sprint("k", random.IntN(100)))
	}
	entries := f.all()
	for _, by := range [][]journalfs.Grouping{
		{"object"}, {"member", "verb"}, {"day", "member"}, {"member", "day"}, {"verb", "day"}, {"object", "day", "member"},
	} {
		want := groupsByHand(entries, by)
		for _, memory := range []int{1, 1000, 1 << 20} {
			for _, filter := range []journalfs.Filter{{}, {Limit: 3}, {Reverse: true}, {Reverse: true, Limit: 3}} {
				want := slices.Clone(want)
				if filter.Reverse {
					slices.Reverse(want)
				}
				var got []journalfs.Group
				require.NoError(t, f.GroupsWithin(t.Context(), filter, journalfs.Breakdown{By: by}, memory, func(g journalfs.Group) error {
					got = append(got, journalfs.Group{Names: g.Names, Count: g.Count, Quantity: g.Quantity})
					return nil
				}))
				require.Equal(t, want[:cmp.Or(filter.Limit, len(want))], got, "%v %d %+v", by, memory, filter)
			}
		}
	}
}

func groupsByHand(entries []journalfs.Entry, by []journalfs.Grouping) []journalfs.Group {
	sums := map[string]journalfs.Group{}
	for _, e := range entries {
		fields := map[journalfs.Grouping]string{"member": e.Member, "object": e.Object, "verb": e.Verb, "day": e.OccurredAt.Format(time.DateOnly)}
		var names []string
		for _, field := range by {
			names = append(names, fields[field])
		}
		key := fmt.Sprintf("%q", names)
		sums[key] = journalfs.Group{Names: names, Count: sums[key].Count + e.Delta()/e.Quantity, Quantity: sums[key].Quantity + e.Delta()}
	}
	maps.DeleteFunc(sums, func(_ string, g journalfs.Group) bool { return g.Count == 0 })
	first := slices.Index(by, journalfs.ByDay) + 1
	return slices.SortedFunc(maps.Values(sums), func(a, b journalfs.Group) int {
		return cmp.Or(slices.Compare(a.Names[:first], b.Names[:first]), cmp.Compare(b.Quantity, a.Quantity), slices.Compare(a.Names, b.Names))
	})
}

func TestBadBreakdownsAreRefused(t *testing.T) {
	f := fresh(t)
	for _, by := range [][]journalfs.Grouping{{""}, {"year"}, {"verb", "verb"}, {"day", "month"}} {
		var failure error
		for _, err := range f.Groups(t.Context(), journalfs.Filter{}, journalfs.Breakdown{By: by}) {
			failure = err
		}
		assert.ErrorIs(t, failure, journalfs.ErrInvalidArgument, by)
	}
}
