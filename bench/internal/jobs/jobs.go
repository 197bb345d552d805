// Package jobs is a durable job queue, in fsjournal and in a SQLite table.
//
// Both count an attempt durably before the job runs, so each job costs three commits.
package jobs

// Queue is an open queue. It is safe for concurrent use, and may be closed twice.
type Queue interface {
	Put(value []byte) error
	// Do takes the oldest job that nobody holds, acknowledges it, and returns its value.
	Do() ([]byte, error)
	Len() (int, error)
	Close() error
}

// Engine opens a queue in a directory.
type Engine struct {
	Name string
	Open func(dir string) (Queue, error)
}
