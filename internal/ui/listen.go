package ui

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// ErrAddress means that an address is malformed, or is not on loopback.
var ErrAddress = errors.New("give a loopback address, such as 127.0.0.1:8417")

// Listen listens on a loopback address, and refuses any other. No host means 127.0.0.1.
func Listen(addr string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(addr)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%q is not a host and a port; %w", addr, ErrAddress)
	case host == "" || strings.EqualFold(host, "localhost"):
		host = "127.0.0.1"
	case !isLoopback(host):
		return nil, fmt.Errorf("%s would show the store to other machines, without a login; %w, and forward its port with ssh -L", addr, ErrAddress)
	}
	return net.Listen("tcp", net.JoinHostPort(host, port))
}

func hostOf(hostAndPort string) string { return (&url.URL{Host: hostAndPort}).Hostname() }

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// Serve serves a site until the context ends, which also ends the requests under way.
func Serve(ctx context.Context, listener net.Listener, site *Site) error {
	server := &http.Server{Handler: site, ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return ctx }}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })() // nothing is lost by cutting a reader off
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
