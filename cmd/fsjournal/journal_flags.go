package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a small box may have no zone files

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"

	"github.com/fsjournal/fsjournal/internal/moment"
	"github.com/fsjournal/fsjournal/internal/scalar"
	"github.com/fsjournal/fsjournal/journalfs"
)

// decimalFlag is a whole number in which a leading zero does not mean octal.
type decimalFlag int64

func (*decimalFlag) Type() string { return "number" }

func (f *decimalFlag) String() string { return decimal(int64(*f)) }

func (f *decimalFlag) Set(text string) error {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return errors.New("write a whole number in plain digits")
	}
	*f = decimalFlag(n)
	return nil
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

// contextFlag collects name=value pairs.
type contextFlag journalfs.Context

func (contextFlag) Type() string { return "name=value" }

func (contextFlag) String() string { return "" }

func (f contextFlag) Set(pair string) error {
	name, text, ok := strings.Cut(pair, "=")
	if !ok {
		return errors.New("write it as name=value")
	}
	if _, twice := f[name]; twice {
		return fmt.Errorf("%s is given twice", name)
	}
	f[name] = contextValue(text)
	return nil
}

// contextValue parses a value, which quotes mark as text.
func contextValue(text string) any {
	if inner, quoted := scalar.Unquote(text); quoted {
		return inner
	}
	return scalar.Parse(text)
}

// mapFlag collects the templates of an import.
type mapFlag map[string]string

func (mapFlag) Type() string { return "field=template" }

func (mapFlag) String() string { return "" }

func (f mapFlag) Set(pair string) error {
	field, template, ok := strings.Cut(pair, "=")
	if !ok {
		return errors.New("write it as field=template, such as 'member=customer:{Customer}'")
	}
	if _, twice := f[field]; twice {
		return fmt.Errorf("%s is given twice", field)
	}
	f[field] = template
	return nil
}

// encodingFlag is a text encoding, which is nil for UTF-8.
type encodingFlag struct{ encoding.Encoding }

func (*encodingFlag) Type() string { return "name" }

func (*encodingFlag) String() string { return "" }

func (f *encodingFlag) Set(name string) (err error) {
	f.Encoding, err = htmlindex.Get(name)
	if err != nil || f.Encoding == encoding.Replacement {
		return errors.New("write a name like windows-1252, iso-8859-15, shift_jis, euc-jp, gbk or utf-16le")
	}
	if f.Encoding == unicode.UTF8 {
		f.Encoding = nil
	}
	return nil
}

// zoneFlag is a time zone, which is UTC while it is not given.
type zoneFlag struct{ given *time.Location }

func (*zoneFlag) Type() string { return "zone" }

func (*zoneFlag) String() string { return "" }

func (f *zoneFlag) Set(name string) (err error) {
	f.given, err = time.LoadLocation(name)
	if err != nil || name == "" {
		return errors.New("write a zone's name like Europe/Berlin, America/New_York or UTC, or Local for this machine's")
	}
	return nil
}

func (f *zoneFlag) zone() *time.Location { return cmp.Or(f.given, time.UTC) }

// zoneOf returns the --tz of a command that has [filterFlags].
func zoneOf(cmd *cobra.Command) *time.Location {
	return cmd.Flags().Lookup("tz").Value.(*zoneFlag).zone()
}

// boundFlag is a timeFlag that can be read in a zone, which may be given after it.
type boundFlag struct {
	timeFlag
	text string
}

func (f *boundFlag) Set(text string) error {
	f.text = text
	return f.timeFlag.Set(text)
}

func (f *boundFlag) in(zone *time.Location) time.Time {
	t, err := moment.ParseTypedIn(f.text, zone)
	if err != nil { // it is a version, or is not given
		return f.Time
	}
	return t
}

// filterFlags adds the flags that choose entries, and returns a way to get their filter.
func filterFlags(cmd *cobra.Command, things string) func() journalfs.Filter {
	var f journalfs.Filter
	var since, until boundFlag
	var tz zoneFlag
	var limit decimalFlag
	flags := cmd.Flags()
	flags.StringVar(&f.Member, "member", "", "only this member, as `kind:identifier`")
	flags.StringVar(&f.Object, "object", "", "only this object, as `kind:identifier`")
	flags.StringSliceVar(&f.Verbs, "verb", nil, "only a verb, or a `pattern` such as 'order.*'; may be repeated")
	flags.Var(&since, "since", "only what happened at or after this time")
	flags.Var(&until, "until", "only what happened before this time")
	flags.Var(&tz, "tz", "the time zone of dates and times, such as Europe/Berlin or Local (default UTC)")
	flags.Var((*decimalFlag)(&f.After), "after", "only positions above this")
	flags.Var(&limit, "limit", "at most this many "+things)
	flags.BoolVar(&f.Reverse, "reverse", false, "the "+things+" in the opposite order")
	// An unset shell variable must not turn one member's entries into everyone's.
	cmd.PreRunE = func(*cobra.Command, []string) error {
		for name, empty := range map[string]bool{"member": f.Member == "", "object": f.Object == "", "verb": len(f.Verbs) == 0} {
			if empty && flags.Changed(name) {
				return fmt.Errorf("--%s is empty", name)
			}
		}
		return checkPeriod(since.in(tz.zone()), until.in(tz.zone()))
	}
	return func() journalfs.Filter {
		f.Since, f.Until, f.Limit = since.in(tz.zone()), until.in(tz.zone()), int(max(-1, min(limit, math.MaxInt32)))
		return f
	}
}

// checkPeriod refuses bounds that are swapped, which would pass for a period in which nothing happened.
func checkPeriod(since, until time.Time) error {
	if !until.IsZero() && until.Before(since) {
		return usagef("--until is before --since, so nothing can match")
	}
	return nil
}

// contextText writes a context as the values of --context.
func contextText(c journalfs.Context) string {
	pairs := make([]string, 0, len(c))
	for _, name := range slices.Sorted(maps.Keys(c)) {
		text := fmt.Sprint(c[name])
		if contextValue(text) != c[name] || strings.Contains(text, " ") {
			text = `"` + text + `"`
		}
		pairs = append(pairs, name+"="+text)
	}
	return strings.Join(pairs, " ")
}
