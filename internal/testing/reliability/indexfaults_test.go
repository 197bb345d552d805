package reliability

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
)

func TestAnIndexNeitherSkipsARowThatItCannotReadNorGivesUpOnIt(t *testing.T) {
	ann := sized("ann", small)
	for _, file := range []string{"a/row.", "a/.retention.json"} {
		writer := newApp(t)
		writer.put("row", ann.value())
		writer.ok(writer.Close())
		a := launch(t, writer.disk, persist.Options{NoGC: true})
		table, err := labelled(a.DB)
		a.ok(err)

		a.proc.SetHook(failing(on(simfs.Open, file)))
		_, err = stateByIndex(table)
		require.ErrorIs(t, err, syscall.EIO, file)
		_, err = table.Store(background, "duplicate", ann.value())
		require.ErrorIs(t, err, syscall.EIO, file)

		a.proc.SetHook(nil)
		rows, err := stateByIndex(table)
		a.ok(err)
		require.Equal(t, state{"a/row": ann}, rows, file)
	}
}
