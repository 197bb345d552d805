package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestChecksumScripts runs the transcripts in testdata/checksum, which can make files rot.
func TestChecksumScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/checksum",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("FSJOURNAL_DIR", filepath.Join(env.WorkDir, "store"))
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "rot": rot},
	})
}

// rot is "rot PATTERN": it flips a bit in the last file that matches, and keeps its modification time.
func rot(ts *testscript.TestScript, _ bool, args []string) {
	paths, err := filepath.Glob(ts.MkAbs(args[0]))
	ts.Check(err)
	path := paths[len(paths)-1]
	info, err := os.Stat(path)
	ts.Check(err)
	data := []byte(ts.ReadFile(path))
	data[len(data)-1] ^= 1
	ts.Check(os.WriteFile(path, data, 0o600))
	ts.Check(os.Chtimes(path, time.Time{}, info.ModTime()))
}
