package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fsjournal/fsjournal/internal/valuetext"
	"github.com/fsjournal/fsjournal/persist"
)

// Limits of a value in a table.
const (
	maxCellBytes = 1 << 20 // of a larger value, only the size is shown
	maxCellRunes = 80      // on a terminal
)

func (a *app) listValues(ctx context.Context, db *persist.DB, q persist.Query, long bool) error {
	t, none := a.table("KEY", "VALUE"), true
	if long {
		t = a.table("VERSION", "EXT", ">BYTES", "KEY", "TTL", "VALUE")
	}
	defer t.flush()
	var failed failures
	for v, err := range db.Search(ctx, q) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		none = false
		value, err := valuetext.Open(ctx, db, q, v)
		if err == nil {
			err = errors.Join(a.listValue(t, value, nameIn(q.Class, v), long), value.Close())
		}
		if err != nil && !errors.Is(err, persist.ErrNotFound) && ctx.Err() == nil {
			failed.add(a, err)
		}
	}
	if none {
		return requireClass(ctx, db, q.Class)
	}
	return cmp.Or(ctx.Err(), failed.summary("value", "could not be read"))
}

func (a *app) listValue(t *table, value *persist.Stream, name string, long bool) error {
	info, err := value.Stat()
	if err != nil {
		return err
	}
	cell := sizeCell("large", info.Size())
	if a.json || info.Size() <= maxCellBytes {
		o, err := value.Object()
		if err != nil {
			return err
		} else if a.json {
			return a.printDecoded(o, false)
		}
		cell, err = a.valueCell(o)
		if err != nil {
			return err
		}
	}
	if long {
		t.row(value.String(), value.Ext, decimal(info.Size()), name, ttlText(value.Version), cell)
	} else {
		t.row(name, cell)
	}
	return nil
}

func sizeCell(kind string, size int64) string {
	return fmt.Sprintf("(%s, %s)", kind, counted(size, "byte"))
}

func (a *app) valueCell(o persist.Object) (string, error) {
	if len(o.Data) > maxCellBytes {
		return sizeCell("large", int64(len(o.Data))), nil
	}
	text, err := valuetext.Text(o)
	if errors.Is(err, valuetext.ErrBinary) {
		return sizeCell("binary", int64(len(o.Data))), nil
	}
	return a.textCell(text), err
}

// textCell drops a last line ending, and on a terminal cuts a long text short.
func (a *app) textCell(text string) string {
	text = strings.TrimSuffix(strings.TrimSuffix(text, "\n"), "\r")
	if !a.terminal {
		return text
	}
	if start := fmt.Sprintf("%.*s", maxCellRunes, text); len(start) < len(text) {
		return start + "…"
	}
	return text
}
