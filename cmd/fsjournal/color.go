package main

import (
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/internal/valuetext"
)

// The colors that git uses, as parameters of the terminal's escape sequence.
const (
	plain   = ""
	bold    = "1"
	boldRed = "1;31"
	red     = "31"
	green   = "32"
	magenta = "35"
	cyan    = "36"
)

// colorFlag says when to use color. The zero value is auto.
type colorFlag string

var colorChoices = []string{"auto", "always", "never"}

func (*colorFlag) Type() string { return "when" }

func (f *colorFlag) String() string { return string(*f) }

func (f *colorFlag) Set(text string) error {
	if !slices.Contains(colorChoices, text) {
		return errors.New("write auto, always or never")
	}
	*f = colorFlag(text)
	return nil
}

func (f *colorFlag) addTo(cmd *cobra.Command) {
	cmd.Flags().VarPF(f, "color", "", "use color always, never, or auto: on a terminal").NoOptDefVal = "auto"
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("color", cobra.FixedCompletions(colorChoices, cobra.ShellCompDirectiveNoFileComp)))
}

// painter prints stored text in colors.
type painter struct {
	*app
	colored bool
}

func (a *app) painter(when colorFlag) painter {
	return painter{a, when == "always" || when != "never" && a.terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// paint prints a part of a line. Colored output is meant for a terminal, so it is escaped too.
func (p painter) paint(color, text string) {
	if p.terminal || p.colored {
		text = valuetext.Escape(text, "\t")
	}
	if p.colored && color != plain && text != "" {
		text = "\x1b[" + color + "m" + text + "\x1b[m"
	}
	_, _ = p.out.WriteString(text)
}

func (p painter) paintLine(color, text string) {
	p.paint(color, text)
	p.line("")
}

// acceptFlag takes a letter that people type from habit, and that changes nothing here.
func acceptFlag(cmd *cobra.Command, name, letter string) {
	cmd.Flags().BoolP(name, letter, false, "")
	cmd.Flags().Lookup(name).Hidden = true
}
