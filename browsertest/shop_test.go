package browsertest

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

// store is open for writing while "fsjournal ui" shows it.
type store struct {
	t   *testing.T
	db  *persist.DB
	dir string
	url string
}

func newStore(t *testing.T) store {
	dir := filepath.Join(t.TempDir(), "shop")
	db, err := persist.Open(dir, &persist.Options{Retention: map[string]persist.Retention{"pages": {All: true}}})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return store{t, db, dir, serve(t, "fsjournal", "ui", "--dir", dir, "--addr", "127.0.0.1:0")}
}

func (s store) put(class, key string, value any, opts ...persist.WriteOption) {
	_, err := s.db.Store(s.t.Context(), class, key, value, opts...)
	require.NoError(s.t, err)
}

// newShop returns a store with something for every page to show.
func newShop(t *testing.T) store {
	s := newStore(t)
	s.addKeys()
	s.addJournal()
	s.addQueue()
	s.addConflict()
	return s
}

func (s store) addKeys() {
	const hours = "Opening hours\n\nMonday to Friday: 9 to 18\nSaturday: 10 to 14\nSunday: closed\n"
	s.put("pages", "Hours", hours)
	s.put("pages", "Hours", strings.Replace(hours, "10 to 14", "9 to 16", 1)+"\nWe serve tea all day.\n")
	s.put("pages", "Help/Returns", "Bring the tea back within 30 days.", persist.Ext("md"))
	s.put("pages", "Menu", map[string]any{"teas": []string{"Assam", "Sencha"}, "price": 2.5, "open": true})
	s.put("pages", strings.Repeat("Unbroken", 20), strings.Repeat("tea", 400), persist.TTL(time.Hour))
	s.put("pages", "Till.dump", bytes.Repeat([]byte("\x00\x01till\xff"), 200))

	logo := image.NewRGBA(image.Rect(0, 0, 640, 200))
	for i := range 640 * 200 {
		logo.Set(i%640, i/640, color.RGBA{uint8(i % 640 / 3), 150, uint8(i / 640), 255})
	}
	var encoded bytes.Buffer
	require.NoError(s.t, png.Encode(&encoded, logo))
	s.put("pages", "Logo", encoded.Bytes(), persist.Ext("png"))
}

func (s store) addJournal() {
	j, err := journalfs.Open(s.db, &journalfs.Options{MaxAge: -1, MaxAhead: -1})
	require.NoError(s.t, err)
	verbs := []string{"order.paid", "order.paid", "order.paid", "order.shipped", "order.shipped", "review.posted", "coupon.used", "order.returned"}
	random := rand.New(rand.NewPCG(1, 2))
	var all []journalfs.Activity
	for day := range 45 {
		opening := time.Date(2026, 11, 2+day, 9, 0, 0, 0, time.UTC)
		count := 14 + day/2 + random.IntN(10) + []int{0, 2, 3, 5, 12, 20, -8}[day%7]
		for i := range count {
			all = append(all, journalfs.Activity{
				Key: fmt.Sprint("till1:", 1000+len(all)), Member: fmt.Sprint("customer:", 1+random.IntN(90)), Verb: verbs[random.IntN(len(verbs))],
				Object: []string{"tea:assam", "tea:sencha", "tea:oolong", "pot:clay"}[random.IntN(4)], Quantity: 1 + random.Int64N(6),
				Context:    journalfs.Context{"via": []string{"shop", "web"}[random.IntN(2)]},
				OccurredAt: opening.Add(9 * time.Hour * time.Duration(i) / time.Duration(count)),
			})
		}
	}
	_, err = j.RecordBatch(s.t.Context(), all)
	require.NoError(s.t, err)
	_, err = j.Cancel(s.t.Context(), all[len(all)-2].Key)
	require.NoError(s.t, errors.Join(err, j.SetCheckpoint(s.t.Context(), "mailer", 1200), j.Close()))
}

func (s store) addQueue() {
	ctx := s.t.Context()
	q, err := queue.Open(ctx, s.db, "mail", &queue.Options{Backoff: func(int) time.Duration { return time.Hour }})
	require.NoError(s.t, err)
	for i := range 3 {
		_, err := q.Put(ctx, map[string]any{"to": fmt.Sprint("customer:", i), "letter": "receipt"}, queue.Unique(fmt.Sprint("receipt/", i)))
		require.NoError(s.t, err)
	}
	job, err := q.TryTake(ctx)
	require.NoError(s.t, err)
	require.NoError(s.t, job.Fail(ctx, errors.New("the mail server is busy")))
}

func (s store) addConflict() {
	till := filepath.Join(s.t.TempDir(), "till")
	s.put("prices", "assam", "2.50")
	for _, args := range [][]string{{"put", "prices", "assam", "2.75"}, {"sync", s.dir}} {
		output, err := exec.CommandContext(s.t.Context(), filepath.Join(programs, "fsjournal"), append(args, "--dir", till)...).CombinedOutput()
		require.NoError(s.t, err, "%s", output)
	}
}
