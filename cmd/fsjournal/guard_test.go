package main

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryFlagForOneValueIsRefusedTwice(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		require.NoError(t, cmd.ParseFlags(nil))
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			once := "--" + f.Name + "=1"
			assert.NoError(t, refuseRepeats(cmd, []string{once}))
			_, isList := f.Value.(pflag.SliceValue)
			if err := refuseRepeats(cmd, []string{once, once}); isList || strings.Contains(f.Usage, "may be repeated") {
				assert.NoError(t, err, "the help of %s %s must say that it may be repeated", cmd.Name(), f.Name)
			} else {
				assert.ErrorContains(t, err, "--"+f.Name+" is given 2 times")
			}
		})
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(newApp(t.Context(), nil).rootCommand())
}

// command runs fsjournal on a store, and kills it if it does not end.
func command(t *testing.T, dir string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return exec.CommandContext(ctx, "fsjournal", append(args, "--dir", dir)...)
}

func TestFollowingEndsWhenTheReaderHasGone(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, command(t, dir, "put", "pages", "a", "1").Run())
	require.NoError(t, command(t, dir, "journal", "record", "k", "member:1", "a.b").Run())
	for _, args := range []string{"watch pages --after 2000-01-01", "journal list --follow", "journal list --follow --json"} {
		cmd := command(t, dir, strings.Fields(args)...)
		output, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		_, err = bufio.NewReader(output).ReadString('\n')
		require.NoError(t, err)
		require.NoError(t, output.Close())
		assert.NoError(t, cmd.Wait(), args)
	}
}

func TestWorkOnFilesFinishesWithoutAReader(t *testing.T) {
	dir, backup := t.TempDir(), filepath.Join(t.TempDir(), "backup")
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer writer.Close() //nolint:errcheck // nothing reads it
	require.NoError(t, reader.Close())
	for _, args := range [][]string{{"put", "pages", "a", "1"}, {"backup", backup}} {
		cmd := command(t, dir, args...)
		cmd.Stdout = writer
		require.Error(t, cmd.Run(), "its summary has nowhere to go")
	}
	value, err := command(t, backup, "get", "pages", "a").Output()
	require.NoError(t, err)
	assert.Equal(t, "1", string(value))
}
