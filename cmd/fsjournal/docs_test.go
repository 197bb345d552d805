package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// blocks returns a page's code blocks in one language.
func blocks(t *testing.T, page, language string) (found []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", page))
	require.NoError(t, err)
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		found = append(found, match[1])
	}
	require.NotEmpty(t, found)
	return found
}

// shell runs a script in a new folder that has a copy of the sample.
func shell(t *testing.T, script string) string {
	t.Helper()
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip(err)
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "testdata"), os.DirFS("../../testdata")))
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "TMPDIR="+dir, "GORACE=atexit_sleep_ms=0")
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func TestTheManualsCommandsRun(t *testing.T) {
	for page, want := range map[string]string{"docs/command.md": "member:44\t1\t42", "docs/operations.md": "no damage found", "docs/import.md": "order.paid\t1\t4990", "docs/backup.md": "1 written", "docs/sync.md": "received 1 value"} {
		assert.Contains(t, shell(t, strings.Join(blocks(t, page, "sh"), "")), want)
	}
}

func TestTheReadmesFirstCommandRuns(t *testing.T) {
	output := shell(t, strings.ReplaceAll(blocks(t, "README.md", "sh")[0], "go run ./cmd/fsjournal", "fsjournal"))
	assert.Regexp(t, `(?s)12 new, 0 duplicate, 0 refused.*order.paid\t4\t134.*journal/recent/0+1\.\w+\.jsonl`, output)
}

func TestTheReadmesTourRuns(t *testing.T) {
	assert.Regexp(t, `(?s)2\.50.*customer:ann\t1\t250.*sent 1 value.*2\.50`, shell(t, blocks(t, "README.md", "sh")[2]))
}

func TestTheReadmesProgramIsTheExample(t *testing.T) {
	examples, err := os.ReadFile("../../persist/example_test.go")
	require.NoError(t, err)
	_, body, ok := strings.Cut(blocks(t, "README.md", "go")[0], "func main() {")
	require.True(t, ok)
	assert.Contains(t, string(examples), "func Example() {"+strings.TrimSuffix(body, "}\n"))
}
