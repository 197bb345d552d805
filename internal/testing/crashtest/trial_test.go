package crashtest_test

import (
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// saver saves one file, and flushes its folder with the function under test.
type saver struct {
	flush func(p *simfs.Process) error
	saved atomic.Bool
}

func (s *saver) Run(m *crashtest.Machine) error {
	p := m.StartProcess()
	err := vfs.ReplaceFile(p, p.Path("f"), []byte("text"), vfs.Private)
	if err == nil {
		err = s.flush(p)
	}
	s.saved.Store(err == nil)
	if m.Faulty() {
		return nil
	}
	return err
}

func (s *saver) Expect() crashtest.Plan {
	saved := s.saved.Load()
	return crashtest.Check(func(m *crashtest.Machine) error {
		p := m.StartProcess()
		data, err := vfs.ReadFile(p, p.Path("f"))
		if string(data) == "text" || !saved && errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return fmt.Errorf("lost: read %q", data)
	}).Expect()
}

func trial(flush func(*simfs.Process) error) crashtest.Trial {
	return crashtest.Trial{Plan: func() crashtest.Workload { return &saver{flush: flush} }, Cuts: 8, Again: 0.5}
}

func flushFolder(p *simfs.Process) error { return p.SyncDir(p.Path(".")) }

func TestASoundWorkloadPasses(t *testing.T) {
	states, err := trial(flushFolder).PowerCuts()
	require.NoError(t, err)
	require.GreaterOrEqual(t, states, 7*9, "six calls and the end, each killed once and cut eight times")
	for _, fault := range crashtest.Faults() {
		runs, err := trial(flushFolder).Fail(fault)
		require.NoError(t, err)
		require.Positive(t, runs)
	}
}

func TestEachFlushIsFoundAndMissed(t *testing.T) {
	tr, sites := trial(flushFolder), map[string]crashtest.Site{}
	tr.Hook = func(c simfs.Call) error {
		if c.Op.Flushes() {
			site := crashtest.Caller(c)
			sites[site.Name()] = site
		}
		return nil
	}
	_, err := tr.PowerCuts()
	require.NoError(t, err)
	require.Len(t, sites, 2)
	require.Contains(t, sites, "syncdir in crashtest_test.flushFolder from crashtest_test.saver.Run")
	for _, site := range sites {
		tr.Hook = crashtest.SkipFlush(site)
		_, err := tr.PowerCuts()
		require.ErrorContains(t, err, "lost")
	}
}

func TestASwallowedErrorIsCaught(t *testing.T) {
	_, err := trial(func(p *simfs.Process) error {
		_ = flushFolder(p)
		return nil
	}).Fail(crashtest.Faults()[0])
	require.ErrorContains(t, err, "lost")
}

func TestPanicsAndLeaksAreCaught(t *testing.T) {
	_, err := trial(func(*simfs.Process) error { panic("oops") }).PowerCuts()
	require.ErrorContains(t, err, "panic: oops")
	_, err = trial(func(p *simfs.Process) error {
		_, err := p.Open(p.Path("f"))
		return err
	}).PowerCuts()
	require.ErrorContains(t, err, "1 handles were left open")
}
