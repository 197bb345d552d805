package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/fsjournal/fsjournal/keys"
)

// draft is a file for a person's editor. It has a private folder, which also takes the editor's own files.
type draft struct {
	path    string
	editing atomic.Bool
	took    time.Duration // the editor's last run
}

var (
	notInFileName = regexp.MustCompile(`[^\pL\pN_-]+`)
	plainWord     = regexp.MustCompile(`^[\w./:@+-]+$`)
)

func (a *app) newDraft(key, ext, text string) (*draft, error) {
	dir, err := os.MkdirTemp("", "fsjournal-edit-")
	if err != nil {
		return nil, draftError(err)
	}
	_, leaf := keys.Split(key)
	name := fmt.Sprintf("%.40s.%s", notInFileName.ReplaceAllString(cmp.Or(leaf, "_"), "_"), ext)
	d := &draft{path: filepath.Join(dir, name)}
	if err := os.WriteFile(d.path, []byte(text), 0o600); err != nil {
		return nil, errors.Join(draftError(err), d.remove())
	}
	// While the editor runs, the keys that send signals are meant for it.
	signals := make(chan os.Signal, 1)
	signal.Reset(os.Interrupt)
	signal.Notify(signals, os.Interrupt, syscall.SIGQUIT)
	go func() {
		for range signals {
			if !d.editing.Load() {
				signal.Stop(signals)
				a.cancel(nil)
				return
			}
		}
	}()
	return d, nil
}

func draftError(err error) error {
	return adviceError{fmt.Errorf("cannot make a copy for the editor: %w", err), "set TMPDIR to a folder that has room"}
}

func (d *draft) remove() error { return os.RemoveAll(filepath.Dir(d.path)) }

// hasEditorsFiles reports whether the editor may have left a file, such as a swap file after a crash.
func (d *draft) hasEditorsFiles() bool {
	files, _ := os.ReadDir(filepath.Dir(d.path))
	return len(files) != 1
}

// openEditor returns when the editor has ended. Its name may have arguments, as for git.
func (d *draft) openEditor() error {
	editor := strings.TrimSpace(cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR")))
	var cmd *exec.Cmd
	if runtime.GOOS == "windows" {
		editor = cmp.Or(editor, "notepad")
		words := append(strings.Fields(editor), d.path)
		cmd = exec.Command(words[0], words[1:]...) //nolint:noctx // killing it would lose what is typed
	} else {
		if editor == "" && !isTerminal(os.Stdin) && !isTerminal(os.Stderr) { // vi may wait for keys for ever
			return adviceError{errors.New("there is no terminal for vi"), "name another editor in $VISUAL or $EDITOR, or use 'fsjournal put'"}
		}
		editor = cmp.Or(editor, "vi")
		cmd = exec.Command("/bin/sh", "-c", "trap : INT QUIT; "+editor+` "$@"`, "sh", d.path) //nolint:noctx // as above
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if !isTerminal(os.Stdout) {
		cmd.Stdout = os.Stderr
	}
	began := time.Now()
	d.editing.Store(true)
	err := cmd.Run()
	d.editing.Store(false)
	d.took = time.Since(began)
	if err != nil {
		return adviceError{fmt.Errorf("the editor %q failed: %w", editor, err), "nothing was stored; $VISUAL or $EDITOR names the editor"}
	}
	return nil
}

// hint explains a draft that is unchanged because the editor did not wait for its window.
func (d *draft) hint() string {
	if d.took > time.Second {
		return ""
	}
	return "; an editor that opens a window must be told to wait, as in EDITOR='code --wait'"
}

func shellQuoted(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
