package persist_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

// A step is a batch of writes: "a=1" stores, "a>b" renames and "a-" deletes. "back" sets the clock back.
func TestFollowHistory(t *testing.T) {
	for name, c := range map[string]struct{ steps, key, want string }{
		"never renamed":         {"a=1 a- a=2", "a", "a=2 a.deleted a=1"},
		"absent":                {"a=1", "b", ""},
		"twice":                 {"a=1 a=2 a>f/b f/b=3 f/b>c", "c", "c=3 f/b=3 f/b=2 a=2 a=1"},
		"there and back":        {"a=1 a>b b=2 b>a", "a", "a=2 b=2 b=1 a=1"},
		"old name":              {"a=1 a>b b>c", "b", "b.moved b=1 a=1"},
		"old name used again":   {"a=1 a>b a=2", "a", "a=2"},
		"new name of that":      {"a=1 a>b a=2", "b", "b=1 a=1"},
		"passed through":        {"a=1 a>b b>c b=2", "b", "b=2"},
		"onto a deleted key":    {"b=0 b- a=1 a>b", "b", "b=1 a=1"},
		"deleted in the batch":  {"b=0 a=1 b-,a>b", "b", "b=1 a=1"},
		"deleted afterwards":    {"a=1 a>b b- b=2", "b", "b=2 b.deleted b=1 a=1"},
		"swap":                  {"a=1 b=2 a>t,b>a,t>b", "a", "a=2 b=2"},
		"other half of a swap":  {"a=1 b=2 a>t,b>a,t>b", "b", "b=1 a=1"},
		"shift":                 {"a=1 b=2 b>c,a>b", "c", "c=2 b=2"},
		"only the case":         {"a=1 a>A A=2", "A", "A=2 A=1 a=1"},
		"the clock is set back": {"a=1 back a>b b=2", "b", "b=2 b=1 a=1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, clock, _ := newClockedStore(t, persist.Retention{All: true})
			for step := range strings.FieldsSeq(c.steps) {
				var b persist.Batch
				for write := range strings.SplitSeq(step, ",") {
					if key, value, ok := strings.Cut(write, "="); ok {
						b.Store("c", key, value)
					} else if from, to, ok := strings.Cut(write, ">"); ok {
						b.Rename("c", from, to)
					} else if key, ok := strings.CutSuffix(write, "-"); ok {
						b.Delete("c", key)
					} else {
						clock.advance(-time.Hour)
					}
				}
				_, err := db.Commit(t.Context(), &b)
				require.NoError(t, err)
			}
			var got []string
			for _, v := range collect(t, db.FollowHistory(t.Context(), "c", c.key)) {
				if v.Deleted() {
					got = append(got, v.Key+"."+v.Ext)
					continue
				}
				o, err := db.GetAt(t.Context(), v.Class, v.Key, v.Time)
				require.NoError(t, err)
				got = append(got, v.Key+"="+o.String())
			}
			assert.Equal(t, c.want, strings.Join(got, " "))
		})
	}
}
