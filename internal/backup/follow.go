package backup

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// FollowOptions has the meanings of persist.FollowOptions.
type FollowOptions struct {
	Interval time.Duration
	Keep     time.Duration
	Report   func(upTo time.Time, err error)
}

const (
	defaultInterval = time.Second
	defaultKeep     = 24 * time.Hour

	lastRoundTimeout = 10 * time.Second
	slowRound        = 30 * time.Second // a round that takes longer is logged
	remindEvery      = time.Minute      // of a failure or a slow round that goes on
)

// refusal is a failure that trying again cannot help.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func isFinal(err error) bool {
	_, refused := errors.AsType[refusal](err)
	return refused || errors.Is(err, store.ErrClosed) || errors.Is(err, disk.ErrMustReopen)
}

// Follow keeps a folder of archives up to date with a store until ctx ends, and then archives the
// last changes. It logs a failure that may pass, and tries again.
func Follow(ctx context.Context, s *store.Store, folder string, opts FollowOptions) error {
	if opts.Interval < 0 || opts.Keep < 0 {
		return errors.New("a duration is negative")
	}
	opts.Interval, opts.Keep = cmp.Or(opts.Interval, defaultInterval), cmp.Or(opts.Keep, defaultKeep)
	f := &follower{store: s, opts: opts, upkeep: upkeep{ages: map[string]time.Duration{}, unproven: map[string]bool{}}}
	if err := s.WhileOpen(ctx, func() error { return f.open(folder) }); err != nil {
		return err
	}
	return closing(f, func() error {
		for ctx.Err() == nil {
			began := time.Now()
			err := f.watchedRound(ctx)
			if isFinal(err) {
				return err
			}
			if ctx.Err() != nil {
				break
			}
			f.report(err)
			pause := opts.Interval
			if err != nil { // so that filling a disk again and again does not take all of its time
				pause = max(pause, min(4*time.Since(began), remindEvery))
			}
			if err := f.sleep(ctx, pause); isFinal(err) {
				return err
			}
		}
		return f.lastRounds(ctx)
	})
}

func (f *follower) sleep(ctx context.Context, d time.Duration) error {
	return f.store.WhileOpenCancelable(ctx, func(ctx context.Context) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// lastRounds archives what was committed before ctx ended. If there is time, it then looks for
// files that only a scan finds.
func (f *follower) lastRounds(ctx context.Context) error {
	if f.upTo.IsZero() {
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastRoundTimeout)
	defer cancel()
	if err := f.watchedRound(ctx); err != nil {
		return err
	}
	f.nextScan = time.Time{}
	return vfs.Ignore(f.watchedRound(ctx), context.DeadlineExceeded)
}

// watchedRound runs a round, and logs it if it takes long, as on a disk that hangs.
func (f *follower) watchedRound(ctx context.Context) error {
	done, ended := make(chan struct{}), make(chan struct{})
	go func(since time.Time) {
		defer close(ended)
		for wait := slowRound; ; wait = remindEvery {
			select {
			case <-done:
				return
			case <-time.After(wait):
				f.store.Logger.Warn("the backup is behind, and still at work", "folder", f.folder.root, "for", time.Since(since).Round(time.Second))
			}
		}
	}(time.Now())
	defer func() {
		close(done)
		<-ended
	}()
	return f.store.WhileOpenCancelable(ctx, func(ctx context.Context) error {
		err := f.round(ctx)
		if errors.Is(err, errChanged) {
			err = f.round(ctx)
		}
		return err
	})
}

// report tells the log and the caller how a round has ended.
func (f *follower) report(err error) {
	logger := f.store.Logger
	switch {
	case err != nil && (err.Error() != f.loggedFailure || time.Since(f.loggedAt) >= remindEvery):
		logger.Error("the backup is behind, and will try again", "folder", f.folder.root, "error", err)
		f.loggedFailure, f.loggedAt = err.Error(), time.Now()
	case err == nil && f.loggedFailure != "":
		logger.Warn("the backup has caught up again", "folder", f.folder.root)
		f.loggedFailure = ""
	}
	if f.opts.Report != nil {
		f.opts.Report(f.upTo, err)
	}
}
