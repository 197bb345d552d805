package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/internal/ui"
)

func init() { register(groupOperations, uiCommand) }

func uiCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Browse the store in a web browser",
		Long: `Serve a read-only view of the store until Ctrl-C, and print its address. It shows keys,
their history, journals, queues, conflicts and health, also while programs are writing.

It has no login, so it listens only on loopback, where every user of this machine can
reach it. To see it from another machine, forward the port with ssh.`,
		Example: "  fsjournal ui\n  fsjournal ui --addr localhost:9000\n  ssh -t -L 8417:localhost:8417 box fsjournal ui --dir /srv/shop",
	}
	addr := cmd.Flags().String("addr", "127.0.0.1:8417", "listen on this loopback `address`; port 0 picks a free one")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		listener, err := ui.Listen(*addr)
		if errors.Is(err, ui.ErrAddress) {
			return usageError{err}
		} else if errors.Is(err, syscall.EADDRINUSE) {
			return adviceError{err, "choose another port with --addr"}
		} else if err != nil {
			return err
		}
		defer listener.Close() //nolint:errcheck // serving closes it too
		// It goes on when nothing reads its output, which a command that only prints would not.
		db, err := a.open(copying)
		if err != nil {
			return err
		}
		dir, err := a.storeDir()
		if err == nil {
			dir, err = filepath.Abs(dir)
		}
		if err != nil {
			return err
		}
		url := fmt.Sprintf("http://%s/", listener.Addr())
		if err := errors.Join(a.printEither(map[string]string{"url": url}, "%s", url), a.out.Flush()); err != nil {
			return err
		}
		a.message("serving %s read-only; Ctrl-C stops", dir)
		return ui.Serve(cmd.Context(), listener, ui.New(db, dir))
	}
	return cmd
}
