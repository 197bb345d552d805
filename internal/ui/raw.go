package ui

import (
	"errors"
	"io"
	"mime"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

const (
	// valuePolicy keeps an SVG that is opened by itself from running or loading anything.
	valuePolicy = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
	// stallLimit ends a download that has stopped, since its open file would hold up GC and purges.
	stallLimit = 10 * time.Second
)

// imageType returns the media type of a value that browsers can show as an image, or "".
func imageType(value *persist.Stream) (string, error) {
	start := make([]byte, 512)
	n, err := value.ReadAt(start, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return "", err
	}
	switch kind := http.DetectContentType(start[:n]); {
	case value.Ext == "svg":
		return "image/svg+xml", nil
	case value.Ext == "avif":
		return "image/avif", nil
	case strings.HasPrefix(kind, "image/") && (kind != "image/bmp" || value.Ext == "bmp"): // any text may start with "BM"
		return kind, nil
	}
	return "", nil
}

// raw sends a value's bytes. All but images are sent as downloads.
func (s *Site) raw(w http.ResponseWriter, r *http.Request) {
	if err := s.sendValue(w, r); err != nil {
		s.respond(w, r, page{}, err)
	}
}

// sendValue returns an error only if it has sent nothing.
func (s *Site) sendValue(w http.ResponseWriter, r *http.Request) error {
	asked, err := newRequest(r).version("")
	if err != nil {
		return err
	}
	value, err := s.open(r.Context(), asked)
	if err != nil {
		return err
	}
	defer value.Close() //nolint:errcheck // it was only read
	kind, err := imageType(value)
	if err != nil {
		return err
	}
	disposition := "inline"
	if kind == "" {
		kind, disposition = "application/octet-stream", "attachment"
	}
	h := w.Header()
	h.Set("Content-Security-Policy", valuePolicy)
	h.Set("Content-Type", kind)
	h.Set("Content-Disposition", mime.FormatMediaType(disposition, map[string]string{"filename": path.Base(value.Key) + "." + value.Ext}))
	h.Set("Content-Length", strconv.FormatInt(sizeOf(value), 10))
	if r.Method != http.MethodHead {
		// After a failure the body is short of its length, which tells the browser.
		_, _ = io.Copy(deadlineWriter{w}, value)
	}
	return nil
}

// deadlineWriter gives each write [stallLimit].
type deadlineWriter struct{ w http.ResponseWriter }

func (d deadlineWriter) Write(p []byte) (int, error) {
	_ = http.NewResponseController(d.w).SetWriteDeadline(time.Now().Add(stallLimit)) // only a test's writer has none
	return d.w.Write(p)
}
