package reliability

import (
	"encoding/binary"
	"errors"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

func (a *app) metaFiles(names ...string) map[string]string {
	files := map[string]string{}
	for _, name := range names {
		path := filepath.Join(a.dir, metaFolder, name)
		data, err := vfs.ReadFile(a.proc, path)
		a.ok(err)
		files[path] = string(data)
	}
	return files
}

func TestAnOlderCopyIsNoticedAfterNewWritesHavePassedIt(t *testing.T) {
	for _, writes := range []int{1, 3} {
		for _, readerSawAWriter := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				a := newApp(t)
				a.put("k", "1")
				a.ok(a.Close())
				older := a.metaFiles("page", "head", "log.0", "log.1")
				b := a.another()
				b.put("k", "2")
				if !readerSawAWriter {
					b.ok(b.Close())
				}
				reader := launch(t, a.disk, persist.Options{ReadOnly: true})
				reader.expect("k", "2")
				b.proc.Kill()

				// No time passes, so the reader does not look in between.
				for path, content := range older {
					f, err := a.proc.OpenRW(path)
					a.ok(err)
					_, err = f.WriteAt([]byte(content), 0)
					a.ok(errors.Join(err, f.Close()))
				}
				for range writes {
					c := a.another()
					c.put("j", "2")
					c.ok(c.Close())
				}
				_, err := reader.Get(background, "a", "k")
				if writes == 1 { // the log may be just where the reader left it
					idle(2 * time.Second)
					_, err = reader.Get(background, "a", "k")
				}
				require.ErrorIs(t, err, persist.ErrMustReopen)
			})
		}
	}
}

func TestAReaderOutlivesMoreOpenersThanThePageRemembers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		reader := launch(t, a.disk, persist.Options{ReadOnly: true})
		for _, openers := range []int{1, 126, 127, 128} {
			for range openers {
				a.ok(a.another().Close())
			}
			a.put("k", strconv.Itoa(openers))
			reader.expect("k", strconv.Itoa(openers))
		}
	})
}

// The first release reads its positions at these offsets, and fails every read while the
// flushed one is ahead of the applied one and no record lies between them.
func TestAMigrationLeavesReadersOfTheFirstReleaseNoRecordToRead(t *testing.T) {
	const applied, flushed, tail = 0, 72, 64
	a := withFormat1(t, ext4, "clean").another()
	a.put("k", "1", persist.TTL(time.Hour))
	page := []byte(a.metaFiles("page")[filepath.Join(a.dir, metaFolder, "page")])
	word := func(offset int) uint64 { return binary.NativeEndian.Uint64(page[offset:]) }
	require.Greater(t, word(applied)>>32, word(tail)>>32+1<<31)
	require.Greater(t, word(flushed), word(applied))
}

// The reader cannot map such a page, and must not take what is left of it for a writer's.
func TestAReaderOutlivesTheRecoveryOfAPageThatWasCutShort(t *testing.T) {
	atEveryCall(t, func(t *testing.T, nth func(simfs.Call) bool) bool {
		first := newApp(t)
		first.put("k", "value")
		first.ok(first.Close())
		first.ok(writeByHand(first.dir+"/"+metaFolder+"/page", strings.Repeat("\x7f", 1000)))

		reader, writer := launch(t, first.disk, persist.Options{ReadOnly: true}), attach(t, first.disk)
		reached, finish := writer.trap(nth).Run(func() (err error) {
			writer.DB, err = persist.Open(writer.dir, &persist.Options{Logger: quiet})
			return err
		})
		reader.expect("k", "value")
		writer.ok(finish())
		writer.proc.SetHook(nil)
		writer.put("k", "later")
		reader.expect("k", "later")
		writer.ok(writer.Close())
		return reached
	})
}
