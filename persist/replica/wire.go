package replica

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Each side starts with the greeting. Frames follow: a kind, a length as a varint, and a payload.
const (
	protocol = "fsjournal sync "
	greeting = protocol + "1\n"
)

// The kinds of frame. docs/format.md has their order and their fields.
const (
	frameHello   = 'H'
	framePush    = '>'
	framePull    = '<'
	frameBye     = 'Q'
	frameBegin   = 'B'
	frameAsk     = 'A'
	frameEpochs  = 'E'
	frameSince   = 'S'
	frameOffer   = 'O'
	framePage    = 'P'
	frameWant    = 'W'
	frameData    = 'D'
	frameEnd     = 'Z'
	frameAck     = 'K'
	frameJournal = 'J'
	frameDone    = 'F'
	frameProblem = '?'
	frameError   = '!'
	framePing    = '.'
)

const (
	maxFrame = 1 << 20
	maxText  = 4096 // of a problem or an error
	dataSize = 128 << 10

	// A side that is busy pings, so that silence means a dead connection.
	pingInterval = 10 * time.Second
	stallTimeout = 2 * time.Minute
	// farewellTimeout bounds the attempt to tell or to hear why a session has failed.
	farewellTimeout = 2 * time.Second
)

var (
	errStalled = fmt.Errorf("the peer has not answered for %v", stallTimeout)
	errCut     = fmt.Errorf("the connection was cut: %w", io.ErrUnexpectedEOF)
)

func protocolErrorf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrProtocol, fmt.Sprintf(format, args...))
}

// peerError is a failure that the peer has reported.
type peerError struct {
	text    string
	refused bool
}

func (e peerError) Error() string { return "the other store: " + e.text }

func (e peerError) Is(target error) bool { return e.refused && target == ErrRefused }

// guardedConn closes a connection when a call on it stalls.
type guardedConn struct {
	conn io.ReadWriter
	stop context.CancelCauseFunc
}

func (g *guardedConn) guarded(call func([]byte) (int, error), p []byte) (int, error) {
	defer time.AfterFunc(stallTimeout, func() { g.stop(errStalled) }).Stop()
	return call(p)
}

func (g *guardedConn) Read(p []byte) (int, error)  { return g.guarded(g.conn.Read, p) }
func (g *guardedConn) Write(p []byte) (int, error) { return g.guarded(g.conn.Write, p) }

// wire reads and writes frames. The two sides take turns, so it needs no buffer in the connection.
type wire struct {
	in      *bufio.Reader
	reading atomic.Bool
	payload []byte
	dec     decoder
	enc     encoder

	onProblem func(error)
	discreet  bool // the peer may not read the whole store, and so not all errors

	mu     sync.Mutex // for the fields below, which pings use too
	out    *bufio.Writer
	broken bool // a write has failed
	ended  bool
}

// converse runs a session on a connection, and tells the peer if it fails.
func converse(ctx context.Context, conn io.ReadWriter, session func(context.Context, *wire) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if closer, ok := conn.(io.Closer); ok {
		closed := make(chan struct{})
		keepOpen := context.AfterFunc(ctx, func() {
			_ = closer.Close() // this only ends the calls that are blocked
			close(closed)
		})
		defer func() {
			if !keepOpen() {
				<-closed
			}
		}()
	}
	guarded := &guardedConn{conn: conn, stop: stop}
	w := &wire{in: bufio.NewReaderSize(guarded, 16<<10), out: bufio.NewWriterSize(guarded, 16<<10), onProblem: func(error) {}}
	_, _ = w.out.WriteString(greeting) // into the buffer
	go w.keepPinging(ctx)

	err := session(ctx, w)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	defer time.AfterFunc(farewellTimeout, func() { stop(errStalled) }).Stop()
	if err != nil && ctx.Err() == nil {
		err = w.farewell(err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ended = true
	return err
}

// farewell tells the peer of an error. If the peer has hung up instead, it looks for the reason.
func (w *wire) farewell(err error) error {
	if _, told := errors.AsType[peerError](err); told {
		return err
	}
	w.mu.Lock()
	broken := w.broken
	w.mu.Unlock()
	if broken {
		_, _, reason := w.next()
		if _, told := errors.AsType[peerError](reason); told {
			return reason
		}
		return err
	}
	_ = w.say(frameError, func(e *encoder) { // the peer may be gone
		e.flags(errors.Is(err, ErrRefused))
		e.text(shortened(w.private("its side of the sync", err)))
	})
	return err
}

// privateError is an error of which the peer hears only a summary.
type privateError struct {
	error
	summary string
}

func (e privateError) Unwrap() error { return e.error }

// private hides the cause of a failure that may name any file, unless the peer may read them all.
func (w *wire) private(what string, err error) error {
	switch {
	case !w.discreet || errors.Is(err, ErrRefused) || errors.Is(err, ErrProtocol):
		return err
	case vfs.IsFull(err):
		return privateError{err, what + " has failed, because its disk is full"}
	}
	return privateError{err, what + " has failed; only a sync with access to the whole store is told why"}
}

func shortened(err error) string {
	text := err.Error()
	if hidden, ok := errors.AsType[privateError](err); ok {
		text = hidden.summary
	}
	return strings.ToValidUTF8(text[:min(len(text), maxText)], "?")
}

func (w *wire) keepPinging(ctx context.Context) {
	for sleep(ctx, pingInterval) == nil {
		if !w.reading.Load() && w.mu.TryLock() {
			if !w.ended {
				_, _ = w.out.Write([]byte{framePing, 0}) // the session's next write fails too
				_ = w.out.Flush()
			}
			w.mu.Unlock()
		}
	}
}

func (w *wire) write(kind byte, payload []byte, flush bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	var head [1 + binary.MaxVarintLen64]byte
	_, _ = w.out.Write(binary.AppendUvarint(append(head[:0], kind), uint64(len(payload)))) // the error sticks
	_, err := w.out.Write(payload)
	if flush {
		err = w.out.Flush()
	}
	if err != nil {
		w.broken = true
		return fmt.Errorf("the connection has failed: %w", err)
	}
	return nil
}

func (w *wire) encoded(fill func(*encoder)) []byte {
	w.enc.data = w.enc.data[:0]
	if fill != nil {
		fill(&w.enc)
	}
	return w.enc.data
}

// put writes a frame that others will follow.
func (w *wire) put(kind byte, fill func(*encoder)) error {
	return w.write(kind, w.encoded(fill), false)
}

// say writes the frame that ends this side's turn.
func (w *wire) say(kind byte, fill func(*encoder)) error { return w.write(kind, w.encoded(fill), true) }

func (w *wire) readGreeting() error {
	w.reading.Store(true)
	defer w.reading.Store(false)
	var line []byte
	for len(line) < 64 && !slices.Contains(line, '\n') {
		b, err := w.in.ReadByte()
		if err != nil && (len(line) == 0 || strings.HasPrefix(greeting, string(line))) {
			return readError(err)
		} else if err != nil {
			break
		}
		line = append(line, b)
	}
	switch version, isSync := strings.CutPrefix(string(line), protocol); {
	case string(line) == greeting:
		return nil
	case isSync:
		return protocolErrorf("it uses version %q and this release version 1; upgrade the older side", strings.TrimSpace(version))
	}
	return protocolErrorf("it began with %q", line)
}

func readError(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCut
	}
	return fmt.Errorf("the connection has failed: %w", err)
}

// next returns the next frame, whose payload is valid until the next call. It deals with
// pings, problems and errors itself.
func (w *wire) next() (kind byte, payload []byte, err error) {
	w.reading.Store(true)
	defer w.reading.Store(false)
	for {
		kind, err = w.in.ReadByte()
		if err != nil {
			return 0, nil, readError(err)
		}
		size, err := binary.ReadUvarint(w.in)
		if size > maxFrame {
			return 0, nil, protocolErrorf("a frame has %d bytes, over the limit of %d", size, maxFrame)
		}
		if err == nil {
			w.payload = slices.Grow(w.payload[:0], int(size))[:size]
			_, err = io.ReadFull(w.in, w.payload)
		}
		if err != nil {
			return 0, nil, readError(err)
		}
		if kind != frameError && kind != frameProblem && kind != framePing {
			return kind, w.payload, nil
		}
		var reported peerError
		err = w.decode(kind, w.payload, func(d *decoder) {
			if kind != framePing {
				d.flags(&reported.refused)
				reported.text = shortened(errors.New(d.text()))
			}
		})
		if err != nil || kind == frameError {
			return 0, nil, cmp.Or(err, error(reported))
		} else if kind == frameProblem {
			w.onProblem(reported)
		}
	}
}

func (w *wire) decode(kind byte, payload []byte, read func(*decoder)) error {
	w.dec.data = payload
	if read != nil {
		read(&w.dec)
	}
	if err := w.dec.finish(); err != nil {
		return protocolErrorf("a frame of the kind %q is malformed: %v", kind, err)
	}
	return nil
}

// expect reads a frame that must be of one kind.
func (w *wire) expect(want byte, read func(*decoder)) error {
	kind, payload, err := w.next()
	if err != nil {
		return err
	} else if kind != want {
		return unexpected(kind)
	}
	return w.decode(kind, payload, read)
}

func unexpected(kind byte) error {
	return protocolErrorf("a frame of the kind %q is out of place", kind)
}

// dataWriter writes a stream as data frames.
type dataWriter struct {
	w   *wire
	err error // of the connection
}

func (d *dataWriter) Write(p []byte) (int, error) {
	for part := range slices.Chunk(p, dataSize) {
		d.err = d.w.write(frameData, part, false)
		if d.err != nil {
			return 0, d.err
		}
	}
	return len(p), nil
}

// errWithdrawn means that the peer could not finish a stream, and has said why.
var errWithdrawn = errors.New("the peer could not read it")

// dataReader reads data frames up to an end frame, which says whether the stream is whole.
type dataReader struct {
	w    *wire
	left int64 // that the peer may send
	data []byte
	err  error
}

func (d *dataReader) Read(p []byte) (int, error) {
	for len(d.data) == 0 && d.err == nil {
		d.err = d.fill()
	}
	if len(d.data) == 0 {
		return 0, d.err
	}
	n := copy(p, d.data)
	d.data = d.data[n:]
	return n, nil
}

func (d *dataReader) fill() error {
	kind, payload, err := d.w.next()
	switch {
	case err != nil:
		return err
	case kind == frameData && int64(len(payload)) > d.left:
		return protocolErrorf("it has sent more data than it may")
	case kind == frameData:
		d.data, d.left = payload, d.left-int64(len(payload))
		return nil
	case kind != frameEnd:
		return unexpected(kind)
	}
	var whole bool
	if err := d.w.decode(kind, payload, func(d *decoder) { d.flags(&whole) }); err != nil {
		return err
	} else if !whole {
		return errWithdrawn
	}
	return io.EOF
}
