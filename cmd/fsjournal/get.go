package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/valuetext"
	"github.com/fsjournal/fsjournal/persist"
)

func init() { register(groupKeys, getCommand) }

func getCommand(a *app) *cobra.Command {
	var at timeFlag
	var raw bool
	cmd := &cobra.Command{
		Use:   "get CLASS KEY",
		Short: "Print a value",
		Long:  "Print a value byte for byte, and MessagePack as JSON.\nOn a terminal, control characters are escaped.",
		Example: `  fsjournal get pages FrontPage
  fsjournal get pages FrontPage --at "2027-01-02 14:00"
  fsjournal get orders A17 --json`,
		RunE: a.withStore(reading, func(ctx context.Context, db *persist.DB, args []string) error {
			value, err := openValue(ctx, db, args[0], args[1], at)
			if err != nil {
				return err
			}
			if !a.json && (raw || value.Ext != codec.Msgpack) {
				return a.printValue(ctx, value)
			}
			o, err := value.Object()
			if err != nil {
				return err
			}
			return a.printDecoded(o, raw)
		}),
	}
	cmd.Flags().Var(&at, "at", "the value as it was then")
	cmd.Flags().BoolVar(&raw, "raw", false, "print MessagePack as it is")
	return cmd
}

// openValue opens a stream that lasts until the store is closed.
func openValue(ctx context.Context, db *persist.DB, class, key string, at timeFlag) (*persist.Stream, error) {
	if at.IsZero() {
		return db.Open(ctx, class, key)
	}
	return db.OpenAt(ctx, class, key, at.Time)
}

func (a *app) printValue(ctx context.Context, value io.Reader) error {
	chunks := bufio.NewScanner(value)
	chunks.Buffer(make([]byte, 256<<10), 256<<10)
	chunks.Split(wholeRunes)
	endsLine := true
	for chunks.Scan() && ctx.Err() == nil {
		chunk := chunks.Bytes()
		endsLine = chunk[len(chunk)-1] == '\n'
		if a.terminal {
			chunk = []byte(valuetext.Escape(string(bytes.ReplaceAll(chunk, []byte("\r\n"), []byte("\n"))), "\n\t"))
		}
		if _, err := a.out.Write(chunk); err != nil {
			return nil //nolint:nilerr // finish reports it
		}
	}
	if a.terminal && !endsLine {
		a.line("")
	}
	return cmp.Or(chunks.Err(), ctx.Err())
}

// wholeRunes is a [bufio.SplitFunc] that never splits a UTF-8 sequence.
func wholeRunes(data []byte, atEOF bool) (int, []byte, error) {
	end := len(data)
	for i := max(0, end-utf8.UTFMax+1); i < end && !atEOF; i++ {
		if !utf8.FullRune(data[i:]) {
			end = i
		}
	}
	if end == 0 {
		return 0, nil, nil
	}
	return end, data[:end], nil
}

// valueJSON is a value as --json prints it: as JSON if it is structured, a string if it is text, and else in base64.
type valueJSON struct {
	Value  any    `json:"value,omitzero"`
	Base64 []byte `json:"base64,omitzero"`
}

func decoded(o persist.Object, raw bool) (valueJSON, error) {
	switch {
	case o.Ext == codec.JSON || o.Ext == codec.Msgpack && !raw:
		var value json.RawMessage
		if err := o.Decode(&value); err != nil {
			return valueJSON{}, err
		}
		return valueJSON{Value: value}, nil
	case o.Ext != codec.Msgpack && utf8.Valid(o.Data):
		return valueJSON{Value: string(o.Data)}, nil
	}
	return valueJSON{Base64: o.Data}, nil
}

func (a *app) printDecoded(o persist.Object, raw bool) error {
	value, err := decoded(o, raw)
	if err != nil {
		return err
	} else if !a.json {
		return a.printJSON(value.Value)
	}
	return a.printJSON(struct {
		versionJSON
		valueJSON
	}{jsonOf(o.Version), value})
}
