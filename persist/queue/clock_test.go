package queue_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist/queue"
)

var setBacks = map[string]time.Time{"seconds": today.Add(-20 * time.Second), "hours": today.Add(-3 * time.Hour), "to 1970": time.Unix(100, 0)}

func TestARetryIsDueWhenTheClockGoesBack(t *testing.T) {
	large := strings.Repeat("x", 200<<10)
	for name, to := range setBacks {
		t.Run(name, func(t *testing.T) {
			onBox(t, nil, func(t *testing.T, b *box) {
				for _, value := range []string{"a", large} {
					b.put(value)
					require.NoError(t, b.take(value, 1).Retry(t.Context(), errOffline, time.Hour))
				}
				b.put("before")
				b.setClock(to)
				b.put("after")
				require.NoError(t, b.take("a", 2).Retry(t.Context(), errOffline, time.Second))
				assert.Equal(t, []string{large, "before", "after"}, drain(t, b.Queue))
				b.advance(time.Second)
				b.take("a", 3)
			})
		})
	}
}

func TestWaitsThatWereTimedByAClockInTheFutureEnd(t *testing.T) {
	for _, consumer := range []string{"the same process", "another process", "a later process"} {
		t.Run(consumer, func(t *testing.T) {
			onBox(t, nil, func(t *testing.T, b *box) {
				other := b.another()
				other.requireNoneReady()
				b.put("retry")
				b.advance(10 * year)
				require.NoError(t, b.take("retry", 1).Fail(t.Context(), errOffline))
				b.put("delayed", queue.Delay(time.Hour))
				b.put("ready")
				b.setClock(today)
				b.put("in a day", queue.Delay(day))
				switch consumer {
				case "another process":
					b = other
				case "a later process":
					b.restart()
				}
				assert.Equal(t, []string{"retry", "ready"}, drain(t, b.Queue))
				b.advance(59 * time.Minute)
				b.restart()
				b.requireNoneReady()
				b.advance(time.Minute)
				assert.Equal(t, []string{"delayed"}, drain(t, b.Queue))
				b.advance(day)
				assert.Equal(t, []string{"in a day"}, drain(t, b.Queue))
				b.requireClean()
			})
		})
	}
}

func TestADelayOutlastsAClockThatIsWrongForAWhile(t *testing.T) {
	for name, to := range setBacks {
		t.Run(name, func(t *testing.T) {
			onBox(t, nil, func(_ *testing.T, b *box) {
				b.put("next month", queue.Delay(30*day))
				b.setClock(to)
				b.requireNoneReady()
				b.setClock(today.Add(30*day - time.Second))
				b.requireNoneReady()
				b.advance(time.Second)
				b.take("next month", 1)
			})
		})
	}
}

func TestAWaitingConsumerFollowsTheStoresClock(t *testing.T) {
	onBox(t, nil, func(t *testing.T, b *box) {
		b.put("a", queue.Delay(day))
		time.AfterFunc(time.Second, func() { b.advance(day) })
		take(t, b.Queue, "a", 1)
	})
}
