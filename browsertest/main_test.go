package browsertest

import (
	"bufio"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/stretchr/testify/require"
)

var screenshots = flag.String("screenshots", "", "save pictures of the pages in this `folder`")

var (
	programs string // the folder that holds fsjournal and wiki
	browser  *rod.Browser
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	chromium, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	if err != nil {
		return fmt.Errorf("install Chromium, or name it in $CHROMIUM: %w", err)
	}
	if programs, err = os.MkdirTemp("", "browsertest"); err != nil {
		return err
	}
	defer os.RemoveAll(programs) //nolint:errcheck // it is temporary
	build := exec.Command("go", "build", "-o", programs, "./cmd/fsjournal", "./examples/wiki")
	build.Dir = ".."
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}

	process := launcher.New().Bin(chromium).Leakless(false).NoSandbox(os.Geteuid() == 0).UserDataDir(filepath.Join(programs, "profile")).
		Set("disable-gpu").Set("disable-quic").Set("disable-component-update").Set("hide-scrollbars").Set("no-proxy-server").
		Set("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1").
		// Back then loads a form again and refills it, which is the harder case for a wiki.
		Append("disable-features", "BackForwardCache")
	address, err := process.Launch()
	if err != nil {
		return err
	}
	defer process.Cleanup()
	browser = rod.New().ControlURL(address).NoDefaultDevice()
	if err := browser.Connect(); err != nil {
		process.Kill()
		return err
	}
	defer func() {
		if browser.Close() != nil {
			process.Kill()
		}
	}()
	if m.Run() != 0 {
		return errors.New("some tests failed")
	}
	return nil
}

var printedAddress = regexp.MustCompile(`http://127\.0\.0\.1:\d+`)

// serve runs one of the programs until the test ends, and returns the address that it prints.
func serve(t *testing.T, program string, args ...string) string {
	cmd := exec.CommandContext(t.Context(), filepath.Join(programs, program), args...)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	line, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err, line)
	require.Regexp(t, printedAddress, line)
	return printedAddress.FindString(line)
}
