package persist

import "io"

// Progress hears how many bytes of some long work are done. It may be nil.
// Calls come one at a time, but not always on the goroutine that began the work.
type Progress func(done, total int64)

// meter reports progress.
type meter struct {
	progress    Progress
	done, total int64
}

func (m *meter) add(n int64) {
	if m.done += n; m.progress != nil {
		m.progress(min(m.done, m.total), m.total)
	}
}

func (m *meter) Write(p []byte) (int, error) {
	m.add(int64(len(p)))
	return len(p), nil
}

func (m *meter) counting(r io.Reader) io.Reader { return io.TeeReader(r, m) }
