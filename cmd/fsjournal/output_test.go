package main

import (
	"bufio"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func onTerminal(t *testing.T, show func(*app)) string {
	t.Helper()
	var screen strings.Builder
	a := &app{out: bufio.NewWriter(&screen), terminal: true}
	show(a)
	require.NoError(t, a.finish())
	return screen.String()
}

func TestStoredTextStaysTextOnATerminal(t *testing.T) {
	const stored = "é\x1b[2J\u009b\u202e\xff\r\n\t東\rend"
	assert.Equal(t, `é\x1b[2J\u009b\u202e\xff\r\n\t東\rend`+"\n", onTerminal(t, func(a *app) { a.line(stored) }))
	assert.Equal(t, "é\\x1b\n\t東\n", onTerminal(t, func(a *app) {
		require.NoError(t, a.printValue(t.Context(), iotest.OneByteReader(strings.NewReader("é\x1b\n\t東"))))
	}))
}

func TestTablesAlignWideCharacters(t *testing.T) {
	assert.Equal(t, "KEY     N\n東京    1\nOslo  250\n", onTerminal(t, func(a *app) {
		table := a.table("KEY", ">N")
		table.row("東京", "1")
		table.row("Oslo", "250")
		table.flush()
	}))
}
