package store

import (
	"errors"
	"syscall"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// countCommit counts the outcome of a commit, unless the caller has given up or made a mistake.
func (s *Store) countCommit(err error) {
	if err == nil {
		s.Dir.Count(disk.Commits)
	} else if _, refused := errors.AsType[*ConflictError](err); refused || errors.Is(err, errOutdated) {
		s.Dir.Count(disk.Conflicts)
	} else if _, ok := errors.AsType[syscall.Errno](err); ok {
		s.Dir.Count(disk.FailedCommits)
	}
}
