package jobs

import (
	"context"

	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

// FSJournal is a [queue.Queue].
var FSJournal = Engine{"fsjournal", func(dir string) (Queue, error) {
	db, err := persist.Open(dir, nil)
	if err != nil {
		return nil, err
	}
	q, err := queue.Open(context.Background(), db, "jobs", nil)
	return files{db, q}, err
}}

type files struct {
	*persist.DB
	queue *queue.Queue
}

func (f files) Put(value []byte) error {
	_, err := f.queue.Put(context.Background(), value)
	return err
}

func (f files) Do() ([]byte, error) {
	job, err := f.queue.Take(context.Background())
	if err != nil {
		return nil, err
	}
	return job.Data, job.Ack(context.Background())
}

func (f files) Len() (int, error) { return f.queue.Len(context.Background()) }
