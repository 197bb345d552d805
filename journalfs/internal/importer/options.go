package importer

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/text/encoding"

	"github.com/fsjournal/fsjournal/internal/moment"
	"github.com/fsjournal/fsjournal/journalfs/internal/writer"
)

// DateOrder says how to read a date such as 01/02/2027.
type DateOrder int

// The date orders.
const (
	DayFirst   = DateOrder(moment.DayFirst)
	MonthFirst = DateOrder(moment.MonthFirst)
)

// Options configures an import.
type Options struct {
	DryRun      bool
	SkipColumns []string
	SkipTrimmed bool
	DateOrder   DateOrder
	Backslashes Backslashes
	Map         map[string]string
	Zone        *time.Location
	Encoding    encoding.Encoding
	OnRefused   func(*RowError)
}

// Check returns the error that an import gives for a malformed Map.
func (o *Options) Check() error {
	_, err := newMapping(o.Map)
	return err
}

// Report counts the rows of an import.
type Report struct {
	New       int64         `json:"new"`
	Duplicate int64         `json:"duplicate"`
	Refused   int64         `json:"refused"`
	Erased    writer.Erased `json:"erased,omitzero"`
}

// RowError says why a row of an import was refused.
type RowError struct {
	Line int64
	Err  error
}

func (e *RowError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

// Unwrap returns the cause.
func (e *RowError) Unwrap() error { return e.Err }

// Backslashes says how to read a backslash in an unquoted cell.
type Backslashes int

// The readings of a backslash.
const (
	LiteralBackslashes Backslashes = iota + 1
	EscapedBackslashes
)

// The errors that an option would resolve.
var (
	ErrUnknownColumn      = errors.New("unknown column")
	ErrMissingColumn      = errors.New("no column")
	ErrEncoding           = errors.New("it is not in the expected encoding")
	ErrAmbiguousBackslash = errors.New("a backslash may stand for itself, or be an escape of PostgreSQL's text format")
)
