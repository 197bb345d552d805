package main

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fsjournal/fsjournal/internal/moment"
	"github.com/fsjournal/fsjournal/persist"
)

// refuseRepeats fails if args give a flag twice, unless its help says that it may
// be repeated. The parser would let the last one win.
func refuseRepeats(cmd *cobra.Command, args []string) error {
	flags := pflag.NewFlagSet(cmd.Name(), pflag.ContinueOnError)
	flags.AddFlagSet(cmd.Flags())
	given := map[string]int{}
	if err := flags.ParseAll(args, func(f *pflag.Flag, _ string) error {
		if !strings.Contains(f.Usage, "may be repeated") {
			given[f.Name]++
		}
		return nil
	}); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if given[name] > 1 {
			return fmt.Errorf("--%s is given %d times, and takes one value", name, given[name])
		}
	}
	return nil
}

// refuseEmpty fails for a directory that is given as "", as by an unset variable.
func refuseEmpty(cmd *cobra.Command) error {
	for _, name := range []string{"dir", "link", "only"} {
		if f := cmd.Flags().Lookup(name); f != nil && f.Changed && f.Value.String() == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	return nil
}

// parseTime reads a version's time, or a time as people write it.
func parseTime(text string) (time.Time, error) {
	if v, err := persist.ParseVersion(text); err == nil && !v.Time.IsZero() {
		return v.Time, nil
	}
	t, err := moment.ParseTyped(text)
	if err == nil && t.IsZero() { // the zero time means that the flag was not given
		return t, fmt.Errorf("%q is the time of an unset value", text)
	}
	return t, err
}

// timeFlag is a flag that holds a time, which is zero while it is not given.
type timeFlag struct{ time.Time }

func (*timeFlag) Type() string { return "time" }

func (f *timeFlag) Set(text string) (err error) {
	f.Time, err = parseTime(text)
	return err
}

func (f *timeFlag) String() string {
	if f.IsZero() {
		return ""
	}
	return f.Format(time.RFC3339Nano)
}

const day = 24 * time.Hour

// durationFlag is a flag that holds a duration, which may also be in days or weeks.
type durationFlag time.Duration

var daysOrWeeks = regexp.MustCompile(`^(\d{1,4})([dw])$`)

func (*durationFlag) Type() string { return "duration" }

func (f *durationFlag) Set(text string) error {
	d, err := time.ParseDuration(text)
	if m := daysOrWeeks.FindStringSubmatch(text); m != nil {
		n, _ := strconv.Atoi(m[1]) // the pattern has matched digits
		d, err = time.Duration(n)*map[string]time.Duration{"d": day, "w": 7 * day}[m[2]], nil
	}
	if err != nil || d < 0 {
		return errors.New("write it like 90s, 15m, 12h, 30d or 2w")
	}
	*f = durationFlag(d)
	return nil
}

func (f *durationFlag) String() string {
	switch d := time.Duration(*f); {
	case d == 0:
		return "0"
	case d%day == 0:
		return strconv.Itoa(int(d/day)) + "d"
	default:
		return d.String()
	}
}

// arg returns an optional argument, or "".
func arg(args []string, i int) string {
	if i < len(args) {
		return args[i]
	}
	return ""
}

// takes checks the number of arguments against the names in a command's Use.
// Those in brackets may be left out, and the last may be repeated if it ends in dots.
func takes(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	switch {
	case len(args) > len(names) && !strings.HasSuffix(cmd.Use, "...]"):
		return fmt.Errorf("%s: %q is one argument too many; quote text that has spaces", cmd.Name(), args[len(names)])
	case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
		return fmt.Errorf("%s: %s is missing; usage: %s", cmd.Name(), names[len(args)], strings.TrimSuffix(cmd.UseLine(), " [flags]"))
	}
	return nil
}

// classArgument returns the class that a command works on, if its Use starts with one.
func classArgument(cmd *cobra.Command, args []string) string {
	if arg(strings.Fields(cmd.Use), 1) == "CLASS" {
		return arg(args, 0)
	}
	return ""
}

// conditions holds the flags that make a write conditional.
type conditions struct {
	absent  bool
	version versionFlag
}

// versionFlag is a timeFlag that also keeps the mark of an edit by hand.
type versionFlag struct {
	timeFlag
	edited time.Time
}

func (f *versionFlag) Set(text string) error {
	if v, err := persist.ParseVersion(text); err == nil {
		f.edited = v.Edited
	}
	return f.timeFlag.Set(text)
}

func (c *conditions) addVersionFlag(cmd *cobra.Command) {
	cmd.Flags().Var(&c.version, "if-version", "only if this is the key's newest version, as history shows it")
}

func (c *conditions) options() (opts []persist.WriteOption) {
	if c.absent {
		opts = append(opts, persist.IfAbsent())
	}
	if !c.version.IsZero() {
		opts = append(opts, persist.IfVersion(persist.Version{Time: c.version.Time, Edited: c.version.edited}))
	}
	return opts
}
