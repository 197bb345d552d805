package crashtest

import (
	"os"
	"testing"
)

// Symlink makes a link, or skips the test where that has no effect.
func Symlink(t *testing.T, target, link string) {
	t.Helper()
	err := os.Symlink(target, link)
	if err == nil {
		_, err = os.Readlink(link)
	}
	if err != nil {
		t.Skip("no symbolic links here:", err)
	}
}
