package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/persist"
)

func statsCommand(a *app) *cobra.Command {
	var health, prometheus bool
	cmd := &cobra.Command{
		Use:   "stats",
		Short: "Show each class's keys and disk use, or the store's health",
		Long: `Count each class's keys, versions and garbage. BYTES is the size of the values, and DISK
the space that the class takes, as du counts it. This looks at every file.

--health is quick however large the store is. It shows counters, the backlog of the commit
log, free space, the lags of projections and the last failure in the background.`,
		Example: "  fsjournal stats\n  fsjournal stats --health\n  fsjournal stats --health --prometheus",
		PreRunE: func(*cobra.Command, []string) error {
			if prometheus && a.json {
				return usagef("give either --json or --prometheus")
			}
			return nil
		},
		RunE: a.withStore(reading, func(ctx context.Context, db *persist.DB, _ []string) error {
			switch {
			case prometheus:
				return a.printPrometheus(ctx, db, !health)
			case health:
				return a.printHealth(ctx, db)
			}
			return a.printStats(ctx, db)
		}),
	}
	cmd.Flags().BoolVar(&health, "health", false, "show the store's health, and count no files")
	cmd.Flags().BoolVar(&prometheus, "prometheus", false, "print the health and the counts in Prometheus's text format")
	return cmd
}

func (a *app) printStats(ctx context.Context, db *persist.DB) error {
	type statsJSON struct {
		Class        string `json:"class"`
		Keys         int    `json:"keys"`
		Versions     int    `json:"versions"`
		Bytes        int64  `json:"bytes"`
		Garbage      int    `json:"garbage"`
		GarbageBytes int64  `json:"garbage_bytes"`
		DiskBytes    int64  `json:"disk_bytes"`
	}
	stats, err := db.Stats(ctx)
	if err != nil {
		return err
	}
	usage, err := db.DiskUsage(ctx)
	if err != nil {
		return err
	}
	t, outside := a.table("CLASS", ">KEYS", ">VERSIONS", ">GARBAGE", ">BYTES", ">DISK"), usage.Total
	for _, s := range stats {
		disk := usage.Classes[s.Class]
		outside -= disk
		if !a.json {
			t.row(s.Class, strconv.Itoa(s.Keys), strconv.Itoa(s.Versions), strconv.Itoa(s.Garbage), strconv.FormatInt(s.Bytes, 10), strconv.FormatInt(disk, 10))
		} else if err := a.printJSON(statsJSON{s.Class, s.Keys, s.Versions, s.Bytes, s.Garbage, s.GarbageBytes, disk}); err != nil {
			return err
		}
	}
	t.flush()
	if err := a.out.Flush(); err != nil || a.json {
		return err
	}
	a.message("the store takes %s on disk, of which %s is outside its classes", humanize.Bytes(uint64(usage.Total)), humanize.Bytes(uint64(outside)))
	return nil
}

// printHealth prints a name and a value on each line, or with --json an object.
func (a *app) printHealth(ctx context.Context, db *persist.DB) error {
	h, err := db.Health(ctx)
	if err != nil {
		return err
	}
	lags, err := journalMetrics(ctx, db) // what it has found is printed also after an error
	t := a.table("NAME", "VALUE")
	defer t.flush()
	object := map[string]any{}
	add := func(name string, value any) {
		if a.json {
			object[name] = value
		} else {
			t.row(name, fmt.Sprint(value))
		}
	}
	for _, m := range append(healthMetrics(h), lags...) {
		add(m.name+m.labels, m.value)
	}
	if f := h.LastFailure; f != nil {
		add("last_failure", fmt.Sprintf("%s at %s: %v", f.Task, f.Time.Format(time.RFC3339), f.Err))
	}
	if a.json {
		return errors.Join(a.printJSON(object), err)
	}
	return err
}
