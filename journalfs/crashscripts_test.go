package journalfs_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

// slowScripts purge more than once, so a short run tries a smaller share of their calls.
var slowScripts = map[string][]step{
	"transactions and trim": {
		transacting(activity(0), activity(1)), trimming(2), transacting(append(activities(0, 22), activity(777))...), trimming(3),
	},
	"merge": {recording(byZoe(2), aboutZoe(1)), catchUp, mergingErasure, mergingEntry, mergingGap},
	"kept state": {
		recording(byZoe(2)), cancelling(byZoe(2).Key), recording(activity(1)), catchUp, forgetting, catchUp, trimming(2), erasingAndRevising,
	},
}

// transacting records some activities, each new one with a receipt, and cancels the last.
func transacting(list ...journalfs.Activity) step {
	last := list[len(list)-1].Key
	return step{"transact", func(ctx context.Context, s *site) error {
		return s.db.Transact(ctx, func(tx *persist.Tx) error {
			for _, a := range list {
				got, err := s.In(tx).Record(ctx, a)
				if err == nil && got.New && a.Key == paidKey {
					_, err = tx.Store(ctx, "receipts", a.Key, "paid", persist.IfAbsent())
				}
				if err != nil {
					return err
				}
			}
			return errorOf(s.In(tx).Cancel(ctx, last))
		})
	}, func(m model) model { return m.record(list...).cancel(last) }}
}

func archivePath(dir string, through int64) string {
	return filepath.Join(filepath.Dir(dir), fmt.Sprint("through-", through))
}

// trimming must drop entries of one pack, or of the recent files, since only that is atomic.
func trimming(through int64) step {
	return step{"trim", func(ctx context.Context, s *site) error {
		return errorOf(s.Trim(ctx, journalfs.TrimOptions{Through: through, Archive: archivePath(s.dir, through), Force: true}))
	}, func(m model) model {
		next := model{last: m.last, erased: map[string]bool{}}
		maps.Copy(next.erased, m.erased)
		for _, e := range m.entries {
			if e.Position > through {
				next.entries = append(next.entries, e)
			} else {
				next.erased[e.Key] = true // the model records neither again
			}
		}
		return next
	}}
}

// verifyArchive checks that the last entry to be trimmed is in its archive.
func verifyArchive(ctx context.Context, s *site) error {
	through, err := s.TrimmedThrough(ctx)
	if err != nil || through == 0 {
		return err
	}
	path := archivePath(s.dir, through)
	data, err := vfs.ReadFile(vfs.At(path), path)
	if err == nil && !strings.Contains(string(data), fmt.Sprintf(`{"position":%d,`, through)) {
		err = errors.New("an entry was trimmed before it was archived")
	}
	return err
}

// merging merges the stream of a journal that prepare has written to, on a disk of its own.
func merging(prepare func(context.Context, *site) error) func(context.Context, *site) error {
	stream := sync.OnceValues(func() (text string, err error) {
		process := simfs.New(simfs.Options{}).Start(nil)
		defer process.Exit()
		s, err := openSite(process.Path("peer"))
		if err != nil {
			return "", err
		}
		var out strings.Builder
		err = errors.Join(prepare(context.Background(), s), errorOf(s.Send(context.Background(), &out, "")), s.close())
		return out.String(), err
	})
	return func(ctx context.Context, s *site) error {
		text, err := stream()
		if err == nil {
			_, err = s.Merge(ctx, "peer", strings.NewReader(text), nil)
		}
		if err == nil {
			err = noTrace(s.dir)
		}
		return err
	}
}

var (
	mergingErasure = step{erasing.name, merging(erasing.do), erasing.effect}
	mergingEntry   = step{"merge", merging(recording(activity(5)).do), recording(activity(5)).effect}
	mergingGap     = step{"merge", merging(func(ctx context.Context, s *site) error {
		return errors.Join(recording(activity(4), afterGap).do(ctx, s), errorOf(s.Trim(ctx, journalfs.TrimOptions{Through: 1})))
	}), recording(afterGap).effect}
)

// afterGap is what remains in the journal of a peer that has trimmed.
var afterGap = activity(888)

// verifyGap checks that a journal which has the rest of a trimmed peer's entries knows of its gap.
func verifyGap(ctx context.Context, s *site) error {
	if _, err := s.Find(ctx, afterGap.Key); err != nil {
		return vfs.Ignore(err, journalfs.ErrNotFound)
	}
	_, err := s.Totals(ctx, journalfs.Filter{})
	if !errors.As(err, new(*journalfs.GapError)) {
		return errors.Join(errors.New("totals ignore a gap"), err)
	}
	return nil
}

var (
	forgetting = step{name: "forget", do: func(ctx context.Context, s *site) error {
		return vfs.Ignore(s.ForgetProjection(ctx, "balances"), journalfs.ErrNotFound)
	}}
	erasingAndRevising = step{erasing.name, func(ctx context.Context, s *site) error {
		if _, err := s.Erase(ctx, "user:zoe"); !errors.Is(err, journalfs.ErrStateKept) {
			return cmp.Or(err, noTrace(s.dir))
		}
		err := s.ReviseState(ctx, "balances", func(state *journalfs.State, _ func(string) time.Time) error { return state.Delete("user:zoe") })
		return cmp.Or(err, noTrace(s.dir))
	}, erasing.effect}
)
