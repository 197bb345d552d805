package main

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/bench/internal/kv"
	"github.com/fsjournal/fsjournal/persist"
)

const streamKey = "stream"

func (s scale) streamRows() []harness.Row {
	source := &harness.Fixture{Name: fmt.Sprint("file-of-", s.stream), Build: func(t *harness.Trial) error {
		return copyTo(t.Dir, io.LimitReader(rand.NewChaCha8([32]byte{}), int64(s.stream)))
	}}
	// from hands fn the source's bytes, and nothing that would let the kernel copy them by itself.
	from := func(t *harness.Trial, fn func(io.Reader) error) error {
		return withFile(filepath.Join(t.Path(source), streamKey), func(f io.Reader) error { return fn(struct{ io.Reader }{f}) })
	}
	store := func(t *harness.Trial, db *persist.DB) error {
		return from(t, func(r io.Reader) error {
			_, err := db.Store(t.Ctx, kv.Class, streamKey, r)
			return err
		})
	}
	stored := &harness.Fixture{Name: fmt.Sprint("stream-of-", s.stream), From: source, Build: func(t *harness.Trial) error {
		return withDB(t.Dir, func(db *persist.DB) error { return store(t, db) })
	}}
	matches := func(t *harness.Trial) func(io.Reader) error {
		return func(r io.Reader) error {
			return from(t, func(original io.Reader) error { return sameBytes(r, original) })
		}
	}
	copying := func(read func(*harness.Trial, func(io.Reader) error) error) func(*harness.Trial) error {
		return func(t *harness.Trial) error {
			err := t.Time(t.Once(s.stream>>20, func() error {
				return read(t, func(r io.Reader) error { return copyTo(t.Dir, r) })
			}))
			return errors.Join(err, withFile(filepath.Join(t.Dir, streamKey), matches(t)))
		}
	}
	in := func(t *harness.Trial) error {
		db, err := persist.Open(t.Dir, nil)
		if err != nil {
			return err
		}
		err = t.Time(t.Once(s.stream>>20, func() error { return store(t, db) }), db.Close)
		return errors.Join(err, withStream(t, t.Dir, matches(t)))
	}
	out := copying(func(t *harness.Trial, fn func(io.Reader) error) error { return withStream(t, t.Path(stored), fn) })
	row := func(name, direction string, f *harness.Fixture, run func(*harness.Trial) error) harness.Row {
		return harness.Row{
			Name: name, About: fmt.Sprintf("%s %s, flushed, per MiB", harness.Bytes(float64(s.stream)), direction),
			Contestants: []harness.Contestant{{Name: harness.Subject, Fixture: f, Run: run}, {Name: "limit-copy", Fixture: source, Run: copying(from)}},
			Targets:     []harness.Target{harness.Faster(0.8, "limit-copy"), harness.AtMost("peak memory", harness.PeakMemory, 64<<20)},
		}
	}
	return []harness.Row{row("stream-in", "from a file into the store", source, in), row("stream-out", "from the store into a file", stored, out)}
}

// copyTo writes a file in dir through a buffer, and flushes it.
func copyTo(dir string, r io.Reader) error {
	f, err := os.Create(filepath.Join(dir, streamKey))
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{f}, r, make([]byte, 1<<20))
	return errors.Join(err, f.Sync(), f.Close())
}

func sameBytes(a, b io.Reader) error {
	sumA, sumB := crc32.NewIEEE(), crc32.NewIEEE()
	_, errA := io.Copy(sumA, a)
	_, errB := io.Copy(sumB, b)
	return errors.Join(errA, errB, expect("checksum", sumA.Sum32(), sumB.Sum32()))
}

func withStream(t *harness.Trial, dir string, fn func(io.Reader) error) error {
	return withDB(dir, func(db *persist.DB) error {
		stream, err := db.Open(t.Ctx, kv.Class, streamKey)
		if err != nil {
			return err
		}
		return errors.Join(fn(stream), stream.Close())
	})
}
