package main

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strings"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/journalfs"
)

const realPrefix = "real-"

// realRows run on a file of distinct activities. Their objects, less the kind,
// serve as keys for the store.
func (s scale) realRows(path string) ([]harness.Row, error) {
	activities, name, err := readActivities(path)
	if err != nil {
		return nil, fmt.Errorf("read %s as gzipped JSON Lines: %w", path, err)
	}
	var titles []string
	seen := map[string]bool{"": true}
	for _, a := range activities {
		if _, title, _ := strings.Cut(a.Object, ":"); !seen[title] {
			seen[title] = true
			titles = append(titles, title)
		}
	}
	if len(titles) == 0 {
		return nil, fmt.Errorf("%s has no activity with an object", path)
	}
	all := corpus{name, len(activities), func(i int) journalfs.Activity { return activities[i] }}
	keys := keyset{name + "-keys", len(titles), usualValue, func(i int) string { return titles[i] }}
	someActivities, someKeys := all, keys
	someActivities.n, someKeys.n = min(all.n, s.writes), min(keys.n, s.writes)
	return append(s.corpusRows(realPrefix, all),
		record(someActivities, 1).row(realPrefix+"record", "one writer records "+long(someActivities.n)+" real activities", 1),
		harness.Row{
			Name: realPrefix + "store", About: "one writer adds " + long(someKeys.n) + " real keys",
			Contestants: storeNew(someKeys, 1).against(databases),
		},
		s.cached(realPrefix+"get", keys, databases)), nil
}

// readActivities also returns a name that depends on the file's content.
func readActivities(path string) (activities []journalfs.Activity, name string, err error) {
	sum := crc32.NewIEEE()
	err = withFile(path, func(r io.Reader) error {
		text, err := gzip.NewReader(io.TeeReader(r, sum))
		if err != nil {
			return err
		}
		for lines := json.NewDecoder(text); ; {
			a := journalfs.Activity{Quantity: 1}
			if err := lines.Decode(&a); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return fmt.Errorf("activity %d: %w", len(activities)+1, err)
			}
			activities = append(activities, a)
		}
	})
	return activities, fmt.Sprintf("data-%08x", sum.Sum32()), err
}
