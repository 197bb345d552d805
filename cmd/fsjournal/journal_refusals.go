package main

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/journalfs"
)

// importAdvice says what to do about the errors that have a known remedy.
var importAdvice = []struct {
	cause  error
	advice string
}{
	{journalfs.ErrEncoding, "to name the file's encoding, pass --encoding, such as --encoding windows-1252"},
	{journalfs.ErrMissingColumn, "build each field from the file's columns with --map, such as --map 'member=user:{user_id}'"},
	{journalfs.ErrUnknownColumn, "to ignore a column, pass --skip-column NAME; to build a field from it, pass --map"},
	{journalfs.ErrAmbiguousBackslash, "pass --backslashes escaped if PostgreSQL's COPY wrote the file as text, or else --backslashes literal"},
	{journalfs.ErrErased, "erased activities are refused for good; leave them out of the file"},
	{journalfs.ErrAmbiguousDate, "to say how dates are written, pass --date-order dmy or --date-order mdy"},
}

func adviceOnImport(err error) string {
	for _, known := range importAdvice {
		if errors.Is(err, known.cause) {
			return known.advice
		}
	}
	return ""
}

// refusals groups an import's refused rows by cause, so that one systematic mistake does not fill the screen.
type refusals struct {
	causes []refusalCause
	others int64 // the rows whose cause came after maxCauses
}

type refusalCause struct {
	name, advice string
	first        *journalfs.RowError
	rows, last   int64
}

const (
	maxCauses    = 20
	rowsPerCause = 3 // that are shown
)

// particulars matches what differs between two messages of one cause.
var particulars = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'.+?'|-?\d+`)

// add counts a row, and reports whether it is among the first of its cause.
func (r *refusals) add(row *journalfs.RowError) bool {
	advice := adviceOnImport(row)
	name := advice
	if name == "" {
		name = particulars.ReplaceAllString(row.Err.Error(), "")
	}
	i := slices.IndexFunc(r.causes, func(c refusalCause) bool { return c.name == name })
	if i < 0 && len(r.causes) == maxCauses {
		r.others++
		return false
	}
	if i < 0 {
		i, r.causes = len(r.causes), append(r.causes, refusalCause{name: name, advice: advice, first: row})
	}
	c := &r.causes[i]
	c.rows, c.last = c.rows+1, max(c.last, row.Line)
	return c.rows <= rowsPerCause
}

// summarize prints the causes that have rows which were not shown.
func (r *refusals) summarize(a *app) {
	hidden := r.others > 0
	for _, c := range r.causes {
		if c.rows > rowsPerCause {
			hidden = true
			a.message("%d rows, up to line %d, have the same fault as %v", c.rows, c.last, c.first)
		}
	}
	if r.others > 0 {
		a.message("%d rows have other faults", r.others)
	}
	if hidden {
		a.message("to see every refused row, pass --all-errors")
	}
}

func (r *refusals) advice() string {
	var all []string
	for _, c := range r.causes {
		if c.advice != "" {
			all = append(all, c.advice)
		}
	}
	if len(all) == 0 {
		return "fix them and import the file again; the others will not count twice"
	}
	return strings.Join(all, "; ")
}
