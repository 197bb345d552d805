package index

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRangesHoldWhatTheirSpansDo(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var places []entry
	for i := range 40 {
		places = append(places, place(strconv.Itoa(i/4), []string{"", "a", "a/", "b"}[i%4]))
	}
	for range 200 {
		var rs ranges
		var spans []span
		for range 12 {
			from := rng.IntN(len(places))
			to := min(max(from+rng.IntN(13)-6, 0), len(places)-1)
			s := span{places[from], places[to], rng.IntN(2) == 0}
			rs.add(s)
			spans = append(spans, s)
			for _, e := range places {
				require.Equal(t, slices.ContainsFunc(spans, func(s span) bool { return s.holds(e) }), rs.hold(e))
			}
		}
	}
}
