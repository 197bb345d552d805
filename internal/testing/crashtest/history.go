package crashtest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/anishathalye/porcupine"
)

// History records the operations of many processes in one file. The order of
// its lines is the order in time, so it needs no clock.
type History[In, Out any] struct {
	file   *os.File
	client int
	last   atomic.Int64
}

type historyLine[In, Out any] struct {
	Client int
	Op     int64
	In     *In  `json:",omitempty"`
	Out    *Out `json:",omitempty"`
}

// OpenHistory opens a history for the process with the given number.
func OpenHistory[In, Out any](path string, client int) (*History[In, Out], error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	return &History[In, Out]{file: file, client: client}, err
}

// Close closes the file.
func (h *History[In, Out]) Close() error { return h.file.Close() }

// Do records the start of op and, unless it fails, its result.
func (h *History[In, Out]) Do(in In, op func() (Out, error)) error {
	n := h.last.Add(1)
	if err := h.write(historyLine[In, Out]{Client: h.client, Op: n, In: &in}); err != nil {
		return err
	}
	out, err := op()
	if err != nil {
		return fmt.Errorf("%+v: %w", in, err)
	}
	return h.write(historyLine[In, Out]{Client: h.client, Op: n, Out: &out})
}

func (h *History[In, Out]) write(line historyLine[In, Out]) error {
	text, err := json.Marshal(line)
	if err == nil {
		// The newline comes first, to end a line that a kill cut short.
		_, err = h.file.Write(append([]byte{'\n'}, text...))
	}
	return err
}

// ReadHistory returns the operations for Porcupine. Each input is an In. Each
// output is an *Out, which is nil if the process died first: such an operation
// lasts to the end, and a model must allow that it did or did not take effect.
func ReadHistory[In, Out any](path string) ([]porcupine.Operation, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var ops []porcupine.Operation
	started := map[[2]int64]int{}
	lines := bytes.Split(text, []byte{'\n'})
	for now, text := range lines {
		var line historyLine[In, Out]
		if json.Unmarshal(text, &line) != nil {
			continue // cut short by a kill
		}
		id := [2]int64{int64(line.Client), line.Op}
		if line.In != nil {
			started[id] = len(ops)
			ops = append(ops, porcupine.Operation{
				ClientId: line.Client, Input: *line.In, Output: (*Out)(nil), Call: int64(now), Return: int64(len(lines)),
			})
		} else {
			op := &ops[started[id]]
			op.Output, op.Return = line.Out, int64(now)
		}
	}
	return ops, nil
}
