package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const contentType = "application/x-fsjournal-sync"

// Handler returns a handler that serves syncs to [Dial]. It asks rule what each request may
// do. If rule is nil, or returns the zero Access, the answer is 403 Forbidden. The handler
// neither encrypts nor checks who is calling: that is for the server and for rule.
//
// A sync is one POST whose bodies flow both ways at once, so a proxy must not buffer them.
func (r *Replica) Handler(rule func(*http.Request) Access) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var access Access
		if rule != nil {
			access = rule(req)
		}
		if access.Read.empty() && access.Write.empty() {
			http.Error(w, ErrRefused.Error(), http.StatusForbidden)
			return
		}
		// A browser cannot be made to send this type to another site without asking it first.
		if req.Method != http.MethodPost || req.Header.Get("Content-Type") != contentType {
			http.Error(w, "this address takes a POST of "+contentType, http.StatusBadRequest)
			return
		}
		conn := serverConn{req.Body, w, http.NewResponseController(w)}
		// The server's own timeouts would end a long sync, which has a timeout for silence instead.
		if err := errors.Join(conn.control.EnableFullDuplex(), conn.setDeadline(time.Time{})); err != nil {
			http.Error(w, "a wrapper of the ResponseWriter lacks an Unwrap method: "+err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", contentType)
		if req.ProtoMajor == 1 { // the body may not be read to its end
			w.Header().Set("Connection", "close")
		}
		if _, err := r.Serve(req.Context(), conn, access); err != nil && req.Context().Err() == nil {
			r.db.Logger().Warn("a sync has failed", "peer", req.RemoteAddr, "error", err)
		}
	})
}

type serverConn struct {
	io.Reader
	w       io.Writer
	control *http.ResponseController
}

func (c serverConn) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	if err == nil {
		err = c.control.Flush()
	}
	return n, err
}

func (c serverConn) setDeadline(t time.Time) error {
	return errors.Join(c.control.SetReadDeadline(t), c.control.SetWriteDeadline(t))
}

func (c serverConn) Close() error { return c.setDeadline(time.Unix(1, 0)) }

// Dial returns a connection to a [Replica.Handler], for one call of [Replica.Sync] or [Replica.Follow],
// which reports any failure to connect. The header may hold a login. A nil client means
// [http.DefaultClient]. The caller must close the connection.
func Dial(ctx context.Context, client *http.Client, url string, header http.Header) (io.ReadWriteCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	requestBody, requests := io.Pipe()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, requestBody)
	if err != nil {
		cancel()
		return nil, err
	}
	for name, values := range header {
		req.Header[http.CanonicalHeaderKey(name)] = values
	}
	req.Header.Set("Content-Type", contentType)
	// Without this, a server that refuses the request would first wait for the end of its body.
	req.Header.Set("Expect", "100-continue")
	c := &clientConn{requests: requests, cancel: cancel, answered: make(chan struct{})}
	go func() {
		c.responses, c.err = answerOf(cmp.Or(client, http.DefaultClient).Do(req))
		close(c.answered)
		if c.err != nil {
			requestBody.CloseWithError(c.err)
		}
	}()
	return c, nil
}

func answerOf(response *http.Response, err error) (io.ReadCloser, error) {
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close() //nolint:errcheck // it was only read
	if response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden {
		return nil, fmt.Errorf("the server answered %s: %w", response.Status, ErrRefused)
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, 200)) // the status is enough
	return nil, fmt.Errorf("the server answered %s: %q", response.Status, strings.TrimSpace(string(text)))
}

type clientConn struct {
	requests *io.PipeWriter
	cancel   context.CancelFunc

	answered  chan struct{} // closed once the fields below are set
	responses io.ReadCloser
	err       error
}

func (c *clientConn) Read(p []byte) (int, error) {
	<-c.answered
	if c.err != nil {
		return 0, c.err
	}
	return c.responses.Read(p)
}

func (c *clientConn) Write(p []byte) (int, error) {
	n, err := c.requests.Write(p)
	if err != nil { // the request has ended, and its answer says why
		<-c.answered
		err = cmp.Or(c.err, err)
	}
	return n, err
}

func (c *clientConn) Close() error {
	c.cancel()
	_ = c.requests.Close() // it never fails
	<-c.answered
	if c.err == nil {
		_ = c.responses.Close() // the request has been cancelled
	}
	return nil
}
