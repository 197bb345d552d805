package reliability

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/replica"
)

// shopChain is a folder with the programs fsjournal and shop, and the stores of an office and its tills.
type shopChain struct {
	t   *testing.T
	dir string
}

func (c shopChain) path(name string) string { return filepath.Join(c.dir, name) }

// run runs a line of one of the programs on a store.
func (c shopChain) run(store, line string, more ...string) string {
	c.t.Helper()
	words := strings.Fields(line)
	return command(c.t, "env", append(append([]string{"FSJOURNAL_DIR=" + c.path(store), c.path(words[0])}, words[1:]...), more...)...)
}

func (c shopChain) write(name, text string) {
	require.NoError(c.t, os.WriteFile(c.path(name), []byte(text), 0o600))
}

// startSSHD serves the present user on loopback until the test ends, and returns the ssh command that reaches it.
func (c shopChain) startSSHD() string {
	t := c.t
	sshd, err := exec.LookPath("sshd")
	if err != nil {
		t.Skip(err)
	}
	for _, key := range []string{"host", "id"} {
		command(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", c.path(key))
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	port := listener.Addr().(*net.TCPAddr).Port
	hostKey, err := os.ReadFile(c.path("host.pub"))
	require.NoError(t, errors.Join(err, listener.Close()))
	c.write("known", fmt.Sprintf("[127.0.0.1]:%d %s", port, hostKey))
	c.write("sshd.conf", fmt.Sprintf("ListenAddress 127.0.0.1:%d\nHostKey %s\nAuthorizedKeysFile %s\n"+
		"StrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nPidFile none\n", port, c.path("host"), c.path("id.pub")))

	// sshd needs a folder in /run, which it gets in a mount namespace of its own.
	const script = `mount -t tmpfs tmpfs /run && mkdir /run/sshd && exec "$@"`
	server := exec.CommandContext(t.Context(), "unshare", "-m", "sh", "-c", script, "sh", sshd, "-D", "-f", c.path("sshd.conf"), "-E", c.path("sshd.log"))
	server.Stderr = os.Stderr
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // the end of the test has killed it
	require.Eventually(t, func() bool {
		log, _ := os.ReadFile(c.path("sshd.log")) // it may not be there yet
		return strings.Contains(string(log), "Server listening")
	}, time.Minute, 20*time.Millisecond, "sshd has not started")
	return fmt.Sprintf("ssh -F none -p %d -i %s -o IdentitiesOnly=yes -o IdentityAgent=none -o BatchMode=yes -o UserKnownHostsFile=%s",
		port, c.path("id"), c.path("known"))
}

// serveHTTP keeps the office open until the test ends, and returns a function that syncs a till with it.
func (c shopChain) serveHTTP() func(till string) {
	t, login := c.t, http.Header{"Authorization": {"Bearer till"}}
	office := openAt(t, c.path("office"), persist.Options{})
	server := httptest.NewTLSServer(replica.New(office, nil).Handler(func(r *http.Request) replica.Access {
		if r.Header.Get("Authorization") != login.Get("Authorization") {
			return replica.Access{}
		}
		return replica.Access{Read: replica.All(), Write: replica.All()}
	}))
	t.Cleanup(func() {
		server.Close()
		require.NoError(t, office.Close())
	})
	return func(till string) {
		db := openAt(t, c.path(till), persist.Options{})
		conn, err := replica.Dial(t.Context(), server.Client(), server.URL, login)
		require.NoError(t, err)
		_, err = replica.New(db, nil).Sync(t.Context(), conn, nil)
		require.NoError(t, errors.Join(err, conn.Close(), db.Close()))
	}
}

// newStick makes an exFAT image, and returns a function that has it mounted on the folder "stick" during some work.
func (c shopChain) newStick() func(work func()) {
	t, image := c.t, c.path("stick.img")
	c.write("stick.img", "")
	require.NoError(t, errors.Join(os.Truncate(image, 200<<20), os.Mkdir(c.path("stick"), 0o700)))
	command(t, "mkfs.exfat", image)
	return func(work func()) {
		device := strings.TrimSpace(command(t, "losetup", "--find", "--show", image))
		defer command(t, "losetup", "--detach", device)
		command(t, "mount.exfat-fuse", device, c.path("stick"))
		defer command(t, "umount", c.path("stick"))
		work()
	}
}

// shopState is all that the stores must agree on.
type shopState struct {
	values    map[string]string
	conflicts []string
	takings   string
}

func (c shopChain) stateOf(store string) shopState {
	t := c.t
	s := shopState{values: map[string]string{}, takings: c.run(store, "shop takings")}
	db := openAt(t, c.path(store), persist.Options{ReadOnly: true})
	defer func() { require.NoError(t, db.Close()) }()
	for _, class := range []string{"products", "customers", "carts", "notes"} {
		objects, err := db.FetchPrefix(t.Context(), class, "")
		require.NoError(t, err)
		for _, o := range objects {
			s.values[class+"/"+o.Key] = o.String()
		}
	}
	conflicts, err := replica.New(db, nil).Conflicts(t.Context())
	require.NoError(t, err)
	for _, conflict := range conflicts {
		s.conflicts = append(s.conflicts, conflict.ID())
	}
	return s
}

// journalOf returns a store's totals, and the number of its peers.
func (c shopChain) journalOf(store string) (sales, cents int64, peers int) {
	t := c.t
	db := openAt(t, c.path(store), persist.Options{ReadOnly: true})
	j, err := journalfs.Open(db, nil)
	require.NoError(t, err)
	total, totalErr := j.Totals(t.Context(), journalfs.Filter{Verbs: []string{"sale"}})
	status, err := j.Status(t.Context())
	require.NoError(t, errors.Join(totalErr, err, j.Close(), db.Close()))
	return total.Count, total.Quantity, len(status.Peers)
}

func TestRealShopsAgreeOverSSHAndHTTPAndThroughAStick(t *testing.T) {
	requireMounts(t)
	c, tills := shopChain{t, t.TempDir()}, []string{"till1", "till2", "till3"}
	const module = "github.com/fsjournal/fsjournal/"
	command(t, "go", "build", "-o", c.dir, module+"cmd/fsjournal", module+"examples/shop")
	me, err := user.Current()
	require.NoError(t, err)
	for _, line := range []string{"shop deliver tea 100 250", "shop deliver cake 50 400", "shop join Ann ann@example.org"} {
		c.run("office", line)
	}
	ssh, syncOverHTTP, withStick := c.startSSHD(), c.serveHTTP(), c.newStick()
	meet := func() {
		c.run("till1", "fsjournal sync", me.Username+"@127.0.0.1:"+c.path("office"), "--ssh", ssh, "--remote-command", c.path("fsjournal"))
		syncOverHTTP("till2")
		for _, store := range []string{"office", "till3", "office"} {
			withStick(func() { c.run(store, "fsjournal sync --create", c.path("stick/shop")) })
		}
	}
	agree := func(wantSales, wantCents int64) shopState {
		meet()
		meet()
		want := c.stateOf("office")
		for _, till := range tills {
			require.Equal(t, want, c.stateOf(till), till)
		}
		sales, cents, peers := c.journalOf("office")
		require.Equal(t, []int64{wantSales, wantCents}, []int64{sales, cents})
		require.Equal(t, 3, peers, "two tills and the stick")
		return want
	}
	meet()

	for i, till := range tills {
		email := till + "@example.org"
		c.run(till, "shop join Customer", email)
		c.run(till, "shop add", email, "tea", fmt.Sprint(i+1))
		c.run(till, "shop checkout", email)
	}
	c.run("till3", "shop add ann@example.org cake 1")
	c.run("office", "fsjournal put notes foo lower")
	c.run("office", "fsjournal put notes FOO upper")
	state := agree(3, 6*250)
	require.Len(t, state.conflicts, 2, "each till has changed the stock of tea")
	require.Equal(t, []string{"lower", "upper"}, []string{state.values["notes/foo"], state.values["notes/FOO"]})

	c.run("till2", "shop checkout ann@example.org")
	c.run("till1", "fsjournal conflicts discard", state.conflicts...)
	c.run("office", "fsjournal rm notes foo --purge")
	state = agree(4, 6*250+400)
	require.Empty(t, state.conflicts)
	require.NotContains(t, state.values, "notes/foo")
	for _, store := range append(tills, "office") {
		c.run(store, "fsjournal check")
	}
	withStick(func() { c.run("stick/shop", "fsjournal check") })
}
