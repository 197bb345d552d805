package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/valuetext"
	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

func init() { register(groupKeys, editCommand) }

// edit is one run of the command.
type edit struct {
	*app
	db         *persist.DB
	key, ext   string
	allowEmpty bool

	original persist.Object // what the draft was made from
	shown    string         // the draft's first text
	replaces persist.Object // the value that a save may replace
}

func editCommand(a *app) *cobra.Command {
	e := &edit{app: a}
	cmd := &cobra.Command{
		Use:   "edit CLASS KEY",
		Short: "Change a value in your editor",
		Long: `Open a copy of a value in $VISUAL or $EDITOR, with MessagePack as JSON, and store the result
unless someone else has changed the key meanwhile. The key keeps its format and its deadline.

If your text cannot be stored, you may edit it again. Otherwise it stays in a file, whose name is printed.`,
		Example: "  fsjournal edit orders A17\n  EDITOR='code --wait' fsjournal edit pages Help/Editing --ext md",
		RunE: a.withStore(changing, func(ctx context.Context, db *persist.DB, args []string) error {
			e.db, e.key = db, args[1]
			if err := e.load(ctx); err != nil {
				return err
			}
			return e.run(ctx)
		}),
	}
	cmd.Flags().StringVar(&e.ext, "ext", "", "the `extension` of a new key, such as md or json (default txt)")
	cmd.Flags().BoolVar(&e.allowEmpty, "allow-empty", false, "store an empty text")
	return cmd
}

// load finds all that can be wrong before the person types.
func (e *edit) load(ctx context.Context) (err error) {
	if e.key == "" { // probably an unset shell variable
		return usagef("KEY is empty")
	}
	e.original, err = valueAt(ctx, e.db, e.class, e.key, time.Time{})
	if err != nil {
		return err
	}
	e.replaces = e.original
	e.ext = cmp.Or(strings.ToLower(strings.TrimPrefix(e.ext, ".")), e.original.Ext, codec.Text)
	if e.original.Exists() && e.ext != e.original.Ext {
		return usagef("--ext is for a new key, and %s/%s is stored as .%s; 'fsjournal put --ext' changes that", e.class, e.key, e.original.Ext)
	}
	if err := cmp.Or(keys.CheckExt(e.ext), requireClass(ctx, e.db, e.class)); err != nil {
		return err
	}
	e.shown, err = valuetext.Indented(e.original)
	if errors.Is(err, valuetext.ErrBinary) {
		return adviceError{fmt.Errorf("%s/%s: %w", e.class, e.key, err), "write it to a file with 'fsjournal get', and store that with 'fsjournal put --file'"}
	}
	if !e.original.Exists() {
		e.message("%s/%s is a new key", e.class, e.key)
	}
	return err
}

// run removes the draft only when it holds nothing that would be lost.
func (e *edit) run(ctx context.Context) error {
	draftExt := e.ext
	if draftExt == codec.Msgpack {
		draftExt = codec.JSON
	}
	d, err := e.newDraft(e.key, draftExt, e.shown)
	if err != nil {
		return err
	}
	for again := true; again; {
		editorErr := d.openEditor()
		text, readErr := os.ReadFile(d.path)
		unchanged := readErr == nil && string(text) == e.shown
		if unchanged && editorErr == nil {
			e.message("nothing was changed%s", d.hint())
			return d.remove()
		} else if unchanged && !d.hasEditorsFiles() {
			return errors.Join(editorErr, d.remove())
		} else if unchanged {
			e.message("the editor may be able to recover your text from its files beside %s", d.path)
			return editorErr
		}
		err = cmp.Or(editorErr, readErr, ctx.Err())
		if err != nil {
			break
		}
		var v persist.Version
		v, err = e.save(ctx, text)
		if err == nil {
			return errors.Join(e.printIfJSON(v, nil), d.remove())
		}
		again = canAsk() && ctx.Err() == nil && e.offerAgain(ctx, err)
	}
	if _, lost := os.Lstat(d.path); lost == nil {
		e.sayKept(d)
	}
	return err
}

func (e *edit) sayKept(d *draft) {
	put := "fsjournal put"
	if e.dir != "" {
		put += " --dir " + shellQuoted(e.dir)
	}
	if ttl := e.replaces.TTL; ttl > 0 { // or else the key would never expire
		put += " --ttl " + max(ttl.Round(time.Second), time.Second).String()
	}
	e.message("your text is kept in %s", d.path)
	e.message("to store it over whatever the key holds: %s --ext %s --file %s -- %s %s", put, e.ext, shellQuoted(d.path), shellQuoted(e.class), shellQuoted(e.key))
}

func (e *edit) save(ctx context.Context, text []byte) (persist.Version, error) {
	value, err := e.valueOf(text)
	if err != nil {
		return persist.Version{}, err
	}
	return e.db.Update(ctx, e.class, e.key, func(persist.Object) (any, error) { return value, nil }, persist.Ext(e.ext), persist.IfVersion(e.replaces.Version))
}

// valueOf undoes what was done to the value for the editor, and by it.
func (e *edit) valueOf(text []byte) (any, error) {
	if len(bytes.TrimSpace(text)) == 0 && !e.allowEmpty {
		return nil, adviceError{errors.New("the text is empty"), "to store that, add --allow-empty; to delete the key, use 'fsjournal rm'"}
	}
	old := e.original.Data
	if codec.Structured(e.ext) {
		text = bytes.TrimPrefix(text, []byte("\ufeff"))
		if err := checkJSON(text); err != nil {
			return nil, err
		}
	}
	if e.ext == codec.Msgpack {
		return json.RawMessage(text), nil
	}
	var line bytes.Buffer
	if e.shown != string(old) && json.Compact(&line, text) == nil { // it was stored on one line
		text = append(line.Bytes(), '\n')
	}
	if len(old) > 0 && !bytes.HasSuffix(old, []byte("\n")) && bytes.HasSuffix(text, []byte("\n")) {
		text = bytes.TrimSuffix(text[:len(text)-1], []byte("\r"))
	}
	return text, nil
}

func checkJSON(text []byte) error {
	err := json.Unmarshal(text, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(text[:max(0, syntax.Offset-1)], []byte("\n"))
		return fmt.Errorf("line %d is not valid JSON: %w", line, err)
	}
	return err
}

// offerAgain says why a save has failed, and reports whether to edit again.
func (e *edit) offerAgain(ctx context.Context, cause error) bool {
	if !errors.Is(cause, persist.ErrConflict) {
		e.message("not stored: %v", cause)
		again, _ := e.ask("edit it again?", true) // an error is no
		return again
	}
	theirs, err := valueAt(ctx, e.db, e.class, e.key, time.Time{})
	if err != nil {
		return false
	}
	e.message("not stored: someone else has made this change meanwhile")
	if e.painter("auto").printDiff(e.replaces, theirs, diffContext) != nil {
		return false
	}
	e.replaces = theirs
	again, _ := e.ask("edit your text again, and store it in place of theirs?", false)
	return again
}
