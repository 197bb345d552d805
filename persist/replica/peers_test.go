package replica_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist/replica"
)

func TestPricesGoDownAndSalesGoUp(t *testing.T) {
	office, till := simBox(t), simBox(t)
	office.putAll("office", "prices/tea", "sales/till2/1", "wages/ann")
	till.putAll("till", "prices/tea", "sales/till1/1", "sales/till2/2", "sales/till1x")
	access := replica.Access{Read: replica.Only("prices"), Write: replica.Only("sales/till1/")}
	_, err := till.trySync(office, nil, access, new(link))
	require.NoError(t, err)
	assert.Equal(t, values{"prices/tea": "office", "sales/till2/1": "office", "wages/ann": "office", "sales/till1/1": "till"}, office.values())
	assert.Equal(t, []string{"prices/tea=office"}, till.losers())
	assert.Len(t, till.values(), 4)

	for _, plan := range []*replica.Plan{pull("wages"), push("prices"), pull("prices", "sales")} {
		_, err = till.trySync(office, plan, access, new(link))
		require.ErrorIs(t, err, replica.ErrRefused)
	}
	_, err = till.trySync(office, nil, replica.Access{}, new(link))
	require.ErrorIs(t, err, replica.ErrRefused)

	till.sync(office) // a wider scope brings what the narrow one passed over
	assert.Equal(t, office.values(), till.values())
}

func TestADeleteStaysWithinAPrefixThatEndsInsideAName(t *testing.T) {
	a, b, c := simBox(t), simBox(t), simBox(t)
	a.putAll("v", "c/till1-x", "c/till2-x")
	a.sync(b)
	a.del("c/till1-x")
	a.del("c/till2-x")
	narrow := replica.Access{Read: replica.Only("c/till1-"), Write: replica.Only("c/till1-")}
	meetNarrowly := func(caller, server *box) {
		_, err := caller.trySync(server, nil, narrow, new(link))
		require.NoError(t, err)
	}
	meetNarrowly(a, c) // c has neither key, so it cannot tell whether the deletes are in scope
	c.sync(b)
	assert.Len(t, c.values(), 2)
	meetNarrowly(a, c)
	assert.Equal(t, values{"c/till2-x": "v"}, c.values())
}

func TestSyncOverHTTP(t *testing.T) {
	for name, http2 := range map[string]bool{"HTTP/1.1": false, "HTTP/2": true} {
		t.Run(name, func(t *testing.T) {
			office, till := simBox(t), simBox(t)
			office.put("prices/tea", strings.Repeat("4", 1<<20))
			till.put("sales/1", strings.Repeat("2", 1<<20))
			mux := http.NewServeMux()
			mux.Handle("/nobody", office.Handler(nil))
			mux.Handle("/sync", office.Handler(func(r *http.Request) replica.Access {
				if r.Header.Get("Authorization") != "Bearer till" {
					return replica.Access{}
				}
				return replica.Access{Read: replica.Only("prices"), Write: replica.Only("sales")}
			}))
			server := httptest.NewUnstartedServer(mux)
			server.EnableHTTP2 = http2
			server.StartTLS()
			defer server.Close()
			sync := func(path, login string, plan *replica.Plan) error {
				conn, err := replica.Dial(t.Context(), server.Client(), server.URL+path, http.Header{"Authorization": {login}})
				require.NoError(t, err)
				defer func() { assert.NoError(t, conn.Close()) }()
				_, err = till.Sync(t.Context(), conn, plan)
				return err
			}

			require.ErrorIs(t, sync("/nobody", "Bearer till", nil), replica.ErrRefused)
			require.ErrorIs(t, sync("/sync", "Bearer other", nil), replica.ErrRefused)
			require.ErrorIs(t, sync("/sync", "Bearer till", pull("wages")), replica.ErrRefused)
			require.ErrorContains(t, sync("/typo", "Bearer till", nil), "404")
			assert.Len(t, office.values(), 1)
			require.NoError(t, sync("/sync", "Bearer till", nil))
			assert.Len(t, office.values(), 2)
			assert.True(t, assert.ObjectsAreEqual(office.values(), till.values()))
		})
	}
}

// replay is a peer that sends fixed bytes, whatever it hears.
type replay struct {
	io.Reader
	io.Writer
}

func replayOf(data []byte) replay { return replay{bytes.NewReader(data), io.Discard} }

// recording returns what each side sends in a sync with conflicts, deletes and several epochs.
func recording(t testing.TB, plan *replica.Plan) (calls, answers []byte) {
	a, b, server := simBox(t), simBox(t), simBox(t)
	a.putAll("one", "c/k", "c/in/gone")
	b.put("c/k", "two")
	a.sync(b)
	a.offline(func() {})
	a.del("c/in/gone")
	server.put("d/k", "three")
	var l link
	var in, out bytes.Buffer
	wait := server.serving(&l, everything)
	_, err := a.Sync(t.Context(), replay{io.TeeReader(&l, &in), io.MultiWriter(&l, &out)}, plan)
	require.NoError(t, err)
	require.NoError(t, wait())
	return out.Bytes(), in.Bytes()
}

func TestABadPeerGetsAClearErrorAndChangesNothing(t *testing.T) {
	calls, _ := recording(t, push("c"))
	changed := func(old, with string) []byte {
		require.Contains(t, string(calls), old)
		return bytes.Replace(calls, []byte(old), []byte(with), 1)
	}
	for want, sent := range map[string][]byte{
		`it began with "Welcome to the server\n"`: []byte("Welcome to the server\n"),
		`it uses version "2"`:                     changed("sync 1", "sync 2"),
		"over the limit of 1048576":               []byte("fsjournal sync 1\nH\xff\xff\xff\xff\x0f"),
		"out of place":                            []byte("fsjournal sync 1\nO\x00"),
		"the connection was cut":                  calls[:bytes.Index(calls, []byte("two"))+1],
		"does not match its hash":                 changed("two", "owt"),
		"no store has a key like":                 changed("\x03c/k", "\x03c/\x00"),
		"invalid extension":                       changed("\x03txt", "\x03/.."),
		"d/k: access is refused":                  changed("\x03c/k", "\x03d/k"),
	} {
		b := simBox(t)
		_, err := b.Serve(t.Context(), replayOf(sent), everything)
		require.ErrorContains(t, err, want)
		assert.Empty(t, b.values())
		assert.Empty(t, b.conflicts())
	}
	b := simBox(t)
	_, err := b.Serve(t.Context(), replayOf(calls), everything)
	require.NoError(t, err)
	assert.Equal(t, values{"c/k": "two"}, b.values())
}

// FuzzPeer checks that nothing a peer sends leaves its scope, or keeps the store from syncing with others.
func FuzzPeer(f *testing.F) {
	calls, _ := recording(f, push("c"))
	_, answers := recording(f, pull("d"))
	both, _ := recording(f, nil)
	f.Add(calls, true)
	f.Add(both, true)
	f.Add(answers, false)
	f.Fuzz(func(t *testing.T, sent []byte, serve bool) {
		b := simBox(t)
		b.put("private/k", "v")
		var err error
		if serve {
			_, err = b.Serve(t.Context(), replayOf(sent), replica.Access{Read: replica.Only("c"), Write: replica.Only("c", "d")})
		} else {
			_, err = b.Sync(t.Context(), replayOf(sent), pull("d"))
		}
		held := b.values()
		for name := range held {
			require.Regexp(t, "^(c/|d/|private/k$)", name, "after %v", err)
		}
		require.Equal(t, "v", held["private/k"])
		if len(held) > 1 {
			b.offline(func() {})
			b.sync(simBox(t))
		}
	})
}

func TestASilentPeerIsAnErrorAndABusyOneIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := simBox(t), simBox(t)
		near, far := net.Pipe()
		go io.Copy(io.Discard, far) //nolint:errcheck // it ends with the connection
		_, err := a.Sync(t.Context(), near, nil)
		require.ErrorContains(t, err, "has not answered for 2m0s")

		a.put("c/k", "v")
		lock, err := b.Lock(t.Context(), "c", "k")
		require.NoError(t, err)
		time.AfterFunc(3*time.Minute, func() { assert.NoError(t, lock.Unlock()) })
		assert.EqualValues(t, 1, a.sync(b).Sent.Stored)
	})
}

func TestFollowCarriesWritesAndEditsUntilItIsStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := simBox(t), simBox(t)
		var l link
		wait := b.serving(&l, everything)
		ctx, stop := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() { ended <- a.Follow(ctx, &l, nil, func(r replica.Report) { assert.Empty(t, r.Problems) }) }()
		for _, change := range []func(){
			func() { a.putAll("up", "c/k", "c/l") },
			func() { b.put("c/k", "down") },
			func() { b.del("c/l") },
			func() { a.edit("c/k", "by hand") },
		} {
			change()
			time.Sleep(5 * time.Second)
			assert.Equal(t, a.values(), b.values())
		}
		assert.Equal(t, values{"c/k": "by hand"}, b.values())
		stop()
		require.ErrorIs(t, <-ended, context.Canceled)
		require.Error(t, wait())
	})
}
