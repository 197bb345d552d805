package main

import (
	"errors"
	"io"
	"os"

	"github.com/fsjournal/fsjournal/bench/internal/kv"
	"github.com/fsjournal/fsjournal/bench/internal/ledger"
	"github.com/fsjournal/fsjournal/persist"
)

// with takes the results of opening something, and returns a function that
// lends it out once and closes it.
func with[T io.Closer](opened T, err error) func(func(T) error) error {
	return func(fn func(T) error) error {
		if err != nil {
			return err
		}
		return errors.Join(fn(opened), opened.Close())
	}
}

func withFile(path string, fn func(io.Reader) error) error {
	return with(os.Open(path))(func(f *os.File) error { return fn(f) })
}

func withDB(dir string, fn func(*persist.DB) error) error { return with(persist.Open(dir, nil))(fn) }

func withStore(e kv.Engine, dir string, o kv.Options, fn func(kv.Store) error) error {
	return with(e.Open(dir, o))(fn)
}

func withLedger(e ledger.Engine, dir string, fn func(ledger.Ledger) error) error {
	return with(e.Open(dir))(fn)
}
