// Command bench times fsjournal beside its peers and the machine's own limits,
// and says which of its targets are met. It runs on Linux. See README.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/bench/internal/report"
)

type settings struct {
	runner      harness.Runner
	style       report.Style
	only        *regexp.Regexp
	size        string
	data, chart string
	list        bool
}

func main() {
	if err := run(os.Args[1:], os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parse(args []string) (settings, error) {
	s := settings{runner: harness.Runner{Args: args}, only: regexp.MustCompile("")}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.StringVar(&s.runner.Dir, "dir", "", "run in this `directory`, on the disk to be measured")
	flags.Func("only", "run the rows whose names match this `regexp`", func(text string) (err error) {
		s.only, err = regexp.Compile(text)
		return err
	})
	flags.BoolVar(&s.list, "list", false, "list the rows and run nothing")
	flags.IntVar(&s.runner.Rounds, "rounds", 3, "how many times each contestant runs")
	flags.StringVar(&s.size, "size", "quick", "quick, full, or tiny to check that everything works")
	flags.StringVar(&s.data, "data", "", "add rows on the activities in this gzipped JSON Lines `file`")
	flags.StringVar(&s.runner.Profile, "cpuprofile", "", "write fsjournal's CPU profile, inside the clock, to this `file`")
	flags.BoolVar(&s.style.Markdown, "markdown", false, "print Markdown")
	flags.StringVar(&s.chart, "chart", "", "draw the targets in this SVG `file`")
	flags.BoolVar(&s.runner.Keep, "keep", false, "leave the fixtures in the directory, and use those left before")
	flags.BoolVar(&s.runner.Postpone, "clean-last", false, "remove files after the last row, not after each")
	err := flags.Parse(args)
	switch _, known := scales[s.size]; {
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case !known:
		err = fmt.Errorf("-size is quick, full or tiny, not %q", s.size)
	case s.runner.Rounds < 1:
		err = errors.New("-rounds must be at least 1")
	case s.runner.Dir == "" && !s.list:
		err = errors.New("say where to run with -dir")
	}
	return s, err
}

func run(args []string, out, progress io.Writer) error {
	s, err := parse(args)
	if err != nil {
		return err
	}
	job, err := harness.OwnJob()
	if err != nil {
		return err
	}
	if job != nil && !strings.HasPrefix(job.Row, realPrefix) {
		s.data = "" // reading it would only add to the trial's memory
	}
	rows, err := scales[s.size].rows(s.data)
	if err != nil {
		return err
	}
	if job != nil {
		return harness.Serve(*job, rows)
	}
	rows = slices.DeleteFunc(rows, func(r harness.Row) bool { return !s.only.MatchString(r.Name) })
	if len(rows) == 0 {
		return fmt.Errorf("no row matches %q; -list shows them all", s.only)
	}
	if s.list {
		var list strings.Builder
		for _, r := range rows {
			fmt.Fprintf(&list, "%-28s%s\n", r.Name, r.About)
		}
		_, err := io.WriteString(out, list.String())
		return err
	}
	s.runner.Progress = progress
	return s.measure(rows, out)
}

// measure fails if a row does. A missed target is a finding, not a failure.
func (s settings) measure(rows []harness.Row, out io.Writer) (err error) {
	if s.runner.Dir, err = filepath.Abs(s.runner.Dir); err != nil {
		return err
	}
	if err := os.MkdirAll(s.runner.Dir, 0o777); err != nil {
		return err
	}
	fileSystem, err := harness.FileSystem(s.runner.Dir)
	if err != nil {
		return err
	}
	var errs []error
	say := func(text string) {
		_, err := io.WriteString(out, text)
		errs = append(errs, err)
	}
	caption := fmt.Sprintf("Size %s, median of %d, on %s; %d cores, %s %s.",
		s.size, s.runner.Rounds, fileSystem, runtime.NumCPU(), runtime.Version(), runtime.GOARCH)
	say(caption + "\n\n")

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var verdicts []harness.Verdict
	err = s.runner.Run(ctx, rows, func(r harness.Result) {
		say(s.style.Row(r))
		verdicts = append(verdicts, r.Judge(fileSystem)...)
		if r.Err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", r.Name, r.Err))
		}
	})
	if len(verdicts) > 0 {
		say(s.style.Verdicts(verdicts))
	}
	if s.chart != "" {
		errs = append(errs, os.WriteFile(s.chart, []byte(report.Chart(caption, verdicts)), 0o666))
	}
	return errors.Join(append(errs, err)...)
}
