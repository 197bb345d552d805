package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/internal/valuetext"
	"github.com/fsjournal/fsjournal/persist"
)

func init() { register(groupKeys, diffCommand) }

const diffContext = 3

func diffCommand(a *app) *cobra.Command {
	var lines int
	var brief bool
	var color colorFlag
	cmd := &cobra.Command{
		Use:   "diff CLASS KEY [FROM [TO]]",
		Short: "Show how a value has changed",
		Long: `Compare what a key held at two times, which may be versions from history, as diff -u does.
TO is the present unless it is given, and FROM is just before the last change.
MessagePack and JSON are compared field by field.

The exit status is 0 if the values are the same, 1 if they differ, and higher after a failure.`,
		Example: `  fsjournal diff pages FrontPage
  fsjournal diff orders A17 yesterday
  fsjournal diff pages FrontPage 20270102T143605_123456789Z 1h`,
		ValidArgsFunction: a.completeWith(classNames, keyNames, versionNames, versionNames),
		PreRun:            func(*cobra.Command, []string) { a.answers = true },
		RunE: a.withStore(reading, func(ctx context.Context, db *persist.DB, args []string) error {
			if lines < 0 {
				return usagef("--unified must not be negative")
			}
			from, to, err := valuesToCompare(ctx, db, args[0], args[1], args[2:])
			if err != nil || from.Exists() == to.Exists() && bytes.Equal(from.Data, to.Data) {
				return err
			}
			if brief && !a.json {
				a.line(fmt.Sprintf("Values of %s/%s differ", args[0], args[1]))
			} else {
				err = a.painter(color).printDiff(from, to, lines)
			}
			return cmp.Or(err, errAnswerIsNo)
		}),
	}
	cmd.Flags().IntVarP(&lines, "unified", "U", diffContext, "show this many `lines` around each change")
	cmd.Flags().BoolVarP(&brief, "brief", "q", false, "only say whether the values differ")
	color.addTo(cmd)
	acceptFlag(cmd, "unified-format", "u")
	return cmd
}

// valuesToCompare returns what a key held at up to two times. At most one of the values is absent.
func valuesToCompare(ctx context.Context, db *persist.DB, class, key string, texts []string) (from, to persist.Object, err error) {
	var times [2]time.Time // zero is the present
	for i, text := range texts {
		times[i], err = parseTime(text)
		if err != nil {
			return from, to, usageError{err}
		}
	}
	to, err = valueAt(ctx, db, class, key, times[1])
	if err == nil && len(texts) == 0 {
		times[0], err = beforeLastChange(ctx, db, class, key, to)
	}
	if err == nil {
		from, err = valueAt(ctx, db, class, key, times[0])
	}
	if err == nil && !from.Exists() && !to.Exists() {
		err = &persist.NotFoundError{Class: class, Key: key}
	}
	return from, to, err
}

// beforeLastChange returns the zero time for a key without versions.
func beforeLastChange(ctx context.Context, db *persist.DB, class, key string, present persist.Object) (time.Time, error) {
	if present.Exists() {
		return present.Time.Add(-time.Nanosecond), nil
	}
	for newest, err := range db.History(ctx, class, key) {
		if !newest.Deleted() { // its last change is that it has expired
			return newest.Time, err
		}
		return newest.Time.Add(-time.Nanosecond), nil
	}
	return time.Time{}, nil
}

// valueAt returns what a key held at a time, or holds now for the zero time. Absence is no error.
func valueAt(ctx context.Context, db *persist.DB, class, key string, t time.Time) (persist.Object, error) {
	var value *persist.Stream
	var err error
	if t.IsZero() {
		value, err = db.Open(ctx, class, key)
	} else {
		value, err = openEarlier(ctx, db, class, key, t)
	}
	if errors.Is(err, persist.ErrNotFound) {
		return persist.Object{}, nil
	} else if err != nil {
		return persist.Object{}, err
	}
	defer value.Close() //nolint:errcheck // it is only read
	if info, _ := value.Stat(); info.Size() > maxStructured {
		return persist.Object{}, adviceError{fmt.Errorf("%s/%s is over 256 MiB", class, key), "write it to a file with 'fsjournal get'"}
	}
	return value.Object()
}

type diffJSON struct {
	From   *versionJSON `json:"from"`
	To     *versionJSON `json:"to"`
	Binary bool         `json:"binary,omitzero"`
	Hunks  []hunkJSON   `json:"hunks,omitzero"`
}

type hunkJSON struct {
	From  int      `json:"from"`
	To    int      `json:"to"`
	Lines []string `json:"lines"`
}

// printDiff prints the differences between two values that are not the same.
func (p painter) printDiff(from, to persist.Object, context int) error {
	old, oldErr := valuetext.Indented(from)
	next, nextErr := valuetext.Indented(to)
	binary := errors.Is(oldErr, valuetext.ErrBinary) || errors.Is(nextErr, valuetext.ErrBinary)
	var hunks []valuetext.Hunk
	if err := cmp.Or(oldErr, nextErr); err == nil {
		hunks = valuetext.Diff(old, next, context)
	} else if !binary {
		return err
	}
	if p.json {
		return p.printJSON(diffJSON{jsonIfExists(from), jsonIfExists(to), binary, hunksAsJSON(hunks)})
	}
	p.paintLine(bold, "--- "+diffLabel(from))
	p.paintLine(bold, "+++ "+diffLabel(to))
	if binary {
		p.line("Binary values differ")
	} else if len(hunks) == 0 && from.Exists() && to.Exists() {
		p.line("The values differ only in how they are encoded")
	}
	colors := map[valuetext.Op]string{valuetext.Removed: red, valuetext.Added: green}
	for _, h := range hunks {
		p.paintLine(cyan, h.Header())
		for _, line := range h.Lines {
			text, ends := strings.CutSuffix(line.Text, "\n")
			p.paintLine(colors[line.Op], string(line.Op)+text)
			if !ends {
				p.line(`\ No newline at end of file`)
			}
		}
	}
	return nil
}

func diffLabel(o persist.Object) string {
	if !o.Exists() {
		return "/dev/null"
	}
	return o.Class + "/" + o.Key + "\t" + o.Version.String()
}

func jsonIfExists(o persist.Object) *versionJSON {
	if !o.Exists() {
		return nil
	}
	return new(jsonOf(o.Version))
}

func hunksAsJSON(hunks []valuetext.Hunk) (printed []hunkJSON) {
	for _, h := range hunks {
		next := hunkJSON{From: h.From, To: h.To}
		for _, line := range h.Lines {
			next.Lines = append(next.Lines, string(line.Op)+line.Text)
		}
		printed = append(printed, next)
	}
	return printed
}
