package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/journalfs"
)

func (a *journalApp) importCommand() *cobra.Command {
	opts := journalfs.ImportOptions{Map: map[string]string{}}
	var tz zoneFlag
	var enc encodingFlag
	var allErrors bool
	var order, backslashes string
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Add the entries in a file of JSON or CSV",
		Long: `Add the entries in a file of JSON or CSV, perhaps gzipped; - is standard input. Importing a file again is safe.

Required columns: idempotency_key (or key), member, verb, occurred_at.
Optional columns: object, quantity, context, kind, position, recorded_at.
The erasures in an export apply to this journal too.

--map builds a field, or a value context.NAME, from fixed text and {columns}. Columns that are not fields are then
ignored. {Total*100} turns an amount into cents, and {customer.id} reaches into a JSON object.

A bad row is named and does not stop the rest; the exit status is then 1.`,
		Example: `  fsjournal journal import activity.jsonl
  fsjournal journal import sheet.csv --dry-run --skip-column notes --date-order dmy
  fsjournal journal import orders.csv --map 'key=order:{Order}' --map 'member=customer:{Customer}' \
    --map verb=order.paid --map 'occurred_at={Date}' --map 'quantity={Total*100}' --map 'context.city={City}'
  sqlite3 -csv -header app.db 'select * from activity' | fsjournal journal import -`,
		RunE: func(cmd *cobra.Command, args []string) error {
			var known bool
			opts.DateOrder, known = map[string]journalfs.DateOrder{"": 0, "dmy": journalfs.DayFirst, "mdy": journalfs.MonthFirst}[order]
			if !known {
				return usagef("--date-order is dmy or mdy, not %q", order)
			}
			opts.Backslashes, known = map[string]journalfs.Backslashes{
				"": 0, "literal": journalfs.LiteralBackslashes, "escaped": journalfs.EscapedBackslashes,
			}[backslashes]
			if !known {
				return usagef("--backslashes is literal or escaped, not %q", backslashes)
			}
			opts.Zone, opts.Encoding = tz.given, enc.Encoding
			if err := opts.Check(); err != nil {
				return usageError{err}
			}
			a.canStart = true
			in, size, err := a.openInput(cmd.Context(), args[0]) // first, so that a mistyped file name creates no store
			if err != nil {
				return err
			}
			how, err := a.importAccess(opts.DryRun)
			if err != nil {
				return err
			}
			return a.with(how, func(cmd *cobra.Command, j *journalfs.Journal, _ []string) error {
				return a.runImport(cmd.Context(), j, in, size, &opts, allErrors)
			})(cmd, args)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&opts.DryRun, "dry-run", false, "check and count, but write nothing")
	flags.BoolVar(&opts.SkipTrimmed, "skip-trimmed", false, "take a trimmed journal's export without its archives")
	flags.StringArrayVar(&opts.SkipColumns, "skip-column", nil, "ignore the column with this `name`; may be repeated")
	flags.StringVar(&order, "date-order", "", "read dates such as 01/02/2027 as `dmy|mdy`")
	flags.StringVar(&backslashes, "backslashes", "", "read them as `literal|escaped`; PostgreSQL's text format escapes them")
	flags.Var(mapFlag(opts.Map), "map", "build a field from columns, as in 'member=customer:{Customer}'; may be repeated")
	flags.Var(&tz, "tz", "the time zone of times that name none, such as Europe/Berlin or Local (default UTC)")
	flags.Var(&enc, "encoding", "the file's encoding, such as windows-1252 (default UTF-8)")
	flags.BoolVar(&allErrors, "all-errors", false, "name every refused row, not only the first few of each cause")
	a.addCreateFlag(cmd)
	return cmd
}

// openInput returns a file's contents, and its size or -1.
func (a *journalApp) openInput(ctx context.Context, name string) (io.Reader, int64, error) {
	if name == "-" {
		return a.in, -1, nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, 0, err
	}
	a.atExit(file.Close)
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, 0, err
	case info.IsDir():
		return nil, 0, fmt.Errorf("%s is a folder, not a file", name)
	case !info.Mode().IsRegular():
		return &interruptible{ctx, file}, -1, nil
	}
	return file, info.Size(), nil
}

// importAccess lets a dry run come before the store exists, by giving it an empty one.
func (a *journalApp) importAccess(dryRun bool) (access, error) {
	dir, err := a.storeDir()
	if err != nil || !dryRun {
		return creating, err
	}
	if _, err := os.Lstat(dir); !errors.Is(err, os.ErrNotExist) {
		return reading, nil
	}
	a.message("there is no store in %s yet, so this counts as if it were empty", dir)
	a.dir, err = os.MkdirTemp("", "fsjournal-")
	if err == nil {
		a.atExit(func() error { return os.RemoveAll(a.dir) })
	}
	return creating, err
}

// importMemory makes Go collect garbage sooner than at twice the memory in use. An import may still take more.
const importMemory = 72 << 20

func (a *journalApp) runImport(ctx context.Context, j *journalfs.Journal, in io.Reader, size int64, opts *journalfs.ImportOptions, allErrors bool) error {
	update, clearBar := a.progress("importing")
	var refused refusals
	opts.OnRefused = func(row *journalfs.RowError) {
		if refused.add(row) || allErrors {
			clearBar()
			a.message("%v", row)
		}
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		defer debug.SetMemoryLimit(debug.SetMemoryLimit(importMemory))
	}
	report, err := j.Import(ctx, io.TeeReader(in, &meter{update: update, total: size}), opts)
	clearBar()
	if !allErrors {
		refused.summarize(a.app)
	}
	if err == nil || report != (journalfs.ImportReport{}) {
		err = errors.Join(err, a.printImport(report, opts.DryRun))
	}
	if err == nil && report.Refused > 0 {
		return adviceError{fmt.Errorf("refused %d of %d rows", report.Refused, report.New+report.Duplicate+report.Refused), refused.advice()}
	}
	if advice := adviceOnImport(err); advice != "" {
		return adviceError{err, advice}
	}
	return err
}

func (a *journalApp) printImport(r journalfs.ImportReport, dryRun bool) error {
	if a.json {
		return a.printJSON(r)
	}
	text := fmt.Sprintf("%d new, %d duplicate, %d refused", r.New, r.Duplicate, r.Refused)
	if r.Erased != (journalfs.Erased{}) {
		text += fmt.Sprintf("; its erasures removed %d and cleared %d", r.Erased.Removed, r.Erased.Cleared)
	}
	if dryRun {
		text += " (dry run: nothing was written)"
	}
	a.line(text)
	return nil
}

// meter reports the bytes written to it to a progress bar.
type meter struct {
	update             func(done, total int64)
	done, shown, total int64
}

func (m *meter) Write(p []byte) (int, error) {
	const step = 64 << 10
	m.done += int64(len(p))
	if m.done-m.shown >= step {
		m.shown = m.done
		m.update(m.done, m.total)
	}
	return len(p), nil
}
