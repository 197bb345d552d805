package main

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/internal/valuetext"
	"github.com/fsjournal/fsjournal/persist"
)

func init() { register(groupKeys, grepCommand) }

type grep struct {
	painter
	valuetext.Query
	ignoreCase, fixed, words                        bool
	keysOnly, count, quiet, numbers, onlyTheMatches bool

	part *regexp.Regexp // matches what -o prints, where Pattern may match its neighbors too
}

func grepCommand(a *app) *cobra.Command {
	g := new(grep)
	var at timeFlag
	var color colorFlag
	cmd := &cobra.Command{
		Use:   "grep PATTERN [CLASS] [PREFIX]",
		Short: "Search values",
		Long: `Print the lines of values that match a regular expression, as grep -E does.
It searches what get prints, so MessagePack is one line of JSON.

The exit status is 0 if a line matched, 1 if none did, and higher after a failure.`,
		Example: `  fsjournal grep -i 'tea|coffee' pages Help/
  fsjournal grep -l '"paid":false' orders
  fsjournal grep -F anna@example.com --at yesterday`,
		ValidArgsFunction: a.completeWith(nil, classNames, func(ctx context.Context, db *persist.DB, args []string, typed string) []string {
			return keyNames(ctx, db, args[1:], typed)
		}),
		PreRunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("max-count") && g.MaxLines < 1 {
				return usagef("--max-count must be at least 1")
			}
			a.answers, g.painter = true, a.painter(color)
			g.Keys.Class, g.Keys.Prefix, g.Keys.At = arg(args, 1), arg(args, 2), at.Time
			return g.compile(args[0])
		},
		RunE: a.withStore(reading, g.run),
	}
	flags := cmd.Flags()
	flags.BoolVarP(&g.ignoreCase, "ignore-case", "i", false, "let upper and lower case match each other")
	flags.BoolVarP(&g.fixed, "fixed-strings", "F", false, "take PATTERN as plain text")
	flags.BoolVarP(&g.words, "word-regexp", "w", false, "match only whole words")
	flags.BoolVarP(&g.Invert, "invert-match", "v", false, "select the lines that do not match")
	flags.BoolVarP(&g.keysOnly, "files-with-matches", "l", false, "print only the keys")
	flags.BoolVarP(&g.count, "count", "c", false, "print how many lines match, for each key that has any")
	flags.BoolVarP(&g.quiet, "quiet", "q", false, "print nothing, and end at the first match")
	flags.BoolVarP(&g.numbers, "line-number", "n", false, "print each line's number")
	flags.BoolVarP(&g.onlyTheMatches, "only-matching", "o", false, "print only the parts that match")
	flags.IntVarP(&g.MaxLines, "max-count", "m", 0, "at most this many lines of each value")
	flags.StringVar(&g.Keys.Glob, "glob", "", "only keys that match this `pattern`; * stops at a slash")
	flags.Var(&at, "at", "the values as they were then")
	color.addTo(cmd)
	acceptFlag(cmd, "extended-regexp", "E")
	acceptFlag(cmd, "recursive", "r")
	return cmd
}

const wordCharacters = `\pL\pM\pN_`

var wordCharacter = regexp.MustCompile(`[` + wordCharacters + `]`)

// compile takes each line of the text for a pattern, as grep does.
func (g *grep) compile(text string) (err error) {
	var patterns []string
	for pattern := range strings.SplitSeq(text, "\n") {
		if g.fixed {
			pattern = regexp.QuoteMeta(pattern)
		}
		if _, err := regexp.Compile(pattern); err != nil {
			return usagef("grep: %w; for plain text, add -F", err)
		}
		patterns = append(patterns, "(?:"+pattern+")")
	}
	all := strings.Join(patterns, "|")
	if g.ignoreCase {
		all = "(?i)" + all
	}
	g.part, err = regexp.Compile(all)
	if err != nil {
		return err
	}
	g.Pattern = g.part
	if g.words {
		g.Pattern, err = regexp.Compile(`(?:^|[^` + wordCharacters + `])(?:` + all + `)(?:$|[^` + wordCharacters + `])`)
	}
	if g.onlyTheMatches || g.colored {
		g.part.Longest()
	}
	return err
}

func (g *grep) run(ctx context.Context, db *persist.DB, _ []string) error {
	if g.keysOnly || g.quiet {
		g.MaxLines, g.count = 1, false
	}
	var failed failures
	var last persist.Version
	lines := 0 // of the last value
	for m, err := range valuetext.Search(ctx, db, g.Query) {
		switch {
		case err != nil && m.Key == "":
			return err
		case err != nil:
			failed.add(g.app, err)
			continue
		case g.quiet:
			return nil
		case m.Version != last:
			err = g.printCount(last, lines)
			last, lines = m.Version, 0
		}
		lines++
		if err := cmp.Or(err, g.printMatch(m)); err != nil {
			return err
		}
		if g.terminal {
			_ = g.out.Flush()
		}
	}
	if err := cmp.Or(g.printCount(last, lines), failed.summary("value", "could not be read")); err != nil || lines > 0 {
		return err
	}
	return cmp.Or(requireClass(ctx, db, g.Keys.Class), errAnswerIsNo)
}

func (g *grep) printCount(v persist.Version, lines int) error {
	switch {
	case !g.count || lines == 0:
	case g.json:
		return g.printJSON(struct {
			versionJSON
			Count int `json:"count"`
		}{jsonOf(v), lines})
	default:
		g.label(magenta, nameIn(g.Keys.Class, v))
		g.line(strconv.Itoa(lines))
	}
	return nil
}

func (g *grep) label(color, text string) {
	g.paint(color, text)
	g.paint(cyan, ":")
}

func (g *grep) printMatch(m valuetext.Match) error {
	switch name := nameIn(g.Keys.Class, m.Version); {
	case g.count:
	case g.keysOnly && g.json:
		return g.printJSON(jsonOf(m.Version))
	case g.keysOnly:
		g.paintLine(magenta, name)
	case m.Binary && !g.json:
		g.line("Binary value " + name + " matches")
	case g.onlyTheMatches && !m.Binary:
		line := m.Text
		for _, part := range g.parts(line) {
			m.Text = line[part[0]:part[1]]
			if err := g.printLine(m, [][]int{{0, len(m.Text)}}); err != nil {
				return err
			}
		}
	case g.colored:
		return g.printLine(m, g.parts(m.Text))
	default:
		return g.printLine(m, nil)
	}
	return nil
}

// parts returns where the pattern matches in a line.
func (g *grep) parts(line string) [][]int {
	return slices.DeleteFunc(g.part.FindAllStringIndex(line, -1), func(part []int) bool {
		before, _ := utf8.DecodeLastRuneInString(line[:part[0]])
		after, _ := utf8.DecodeRuneInString(line[part[1]:])
		return part[0] == part[1] || g.words && wordCharacter.MatchString(string(before)+string(after))
	})
}

func (g *grep) printLine(m valuetext.Match, highlights [][]int) error {
	if m.Cut {
		g.messageAfterOutput("%s/%s: line %d is too long to print whole", m.Class, m.Key, m.Line)
	}
	if g.json {
		return g.printJSON(struct {
			versionJSON
			Line   int    `json:"line"`
			Text   string `json:"text"`
			Binary bool   `json:"binary,omitzero"`
		}{jsonOf(m.Version), m.Line, m.Text, m.Binary})
	}
	g.label(magenta, nameIn(g.Keys.Class, m.Version))
	if g.numbers {
		g.label(green, strconv.Itoa(m.Line))
	}
	done := 0
	for _, part := range highlights {
		g.paint(plain, m.Text[done:part[0]])
		g.paint(boldRed, m.Text[part[0]:part[1]])
		done = part[1]
	}
	g.paintLine(plain, m.Text[done:])
	return nil
}
