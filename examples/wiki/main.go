// Command wiki is a small wiki that keeps its pages in a store, as text files,
// and who changed them in a journal. Any number of copies can serve one directory.
//
//	go run ./examples/wiki -dir /tmp/wiki
//
// It has no accounts: editors say who they are. So it listens only to this
// machine unless told otherwise.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	dir := flag.String("dir", "", "keep the wiki in this `directory`")
	addr := flag.String("addr", "127.0.0.1:8080", "listen on this `address`")
	flag.Parse()
	if *dir == "" || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := serve(*dir, *addr); err != nil {
		fmt.Fprintln(os.Stderr, "wiki:", err)
		os.Exit(1)
	}
}

// serve runs until it is interrupted, and then lets the requests under way finish.
func serve(dir, addr string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	w, err := openWiki(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.Close()) }()

	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "wiki: serving %s at http://%s\n", dir, listener.Addr())
	server := &http.Server{Handler: newSite(w), ReadTimeout: time.Minute, WriteTimeout: time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		stop() // a second interrupt ends the process at once
		return server.Shutdown(context.Background())
	}
}
