package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fsjournal/fsjournal/internal/classkind"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

// metric is one number that stats reports. A name that ends in "_total" is a counter's.
type metric struct {
	name, labels string
	value        json.Number
	help         string
}

func number[N int | int64 | uint64](n N) json.Number { return json.Number(fmt.Sprint(n)) }

func zeroOrOne(set bool) json.Number {
	if set {
		return "1"
	}
	return "0"
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// labels spells pairs of names and values as Prometheus does.
func labels(pairs ...string) string {
	var parts []string
	for pair := range slices.Chunk(pairs, 2) {
		parts = append(parts, pair[0]+`="`+labelEscaper.Replace(strings.ToValidUTF8(pair[1], "\uFFFD"))+`"`)
	}
	return "{" + strings.Join(parts, ",") + "}"
}

func healthMetrics(h persist.Health) []metric {
	var failedAt int64
	if h.LastFailure != nil {
		failedAt = h.LastFailure.Time.Unix()
	}
	lag := json.Number(strconv.FormatFloat(h.CheckpointLag.Seconds(), 'f', 3, 64))
	return []metric{
		{"writers", "", number(h.Writers), "Handles that have the store open for writing."},
		{"commits_total", "", number(h.Commits), "Commits that succeeded."},
		{"conflicts_total", "", number(h.Conflicts), "Commits that a failed condition or an outdated read refused."},
		{"failed_commits_total", "", number(h.FailedCommits), "Commits that the operating system refused."},
		{"collected_versions_total", "", number(h.CollectedVersions), "Versions that GC or a purge removed."},
		{"backlog_bytes", "", number(h.Backlog), "Bytes of the commit log that await a checkpoint."},
		{"checkpoint_lag_seconds", "", lag, "Age of the oldest write that awaits a checkpoint."},
		{"flush_lag_bytes", "", number(h.FlushLag), "Bytes of the commit log that are not yet durable."},
		{"apply_lag_bytes", "", number(h.ApplyLag), "Bytes of the commit log that are not yet visible."},
		{"blocked", "", zeroOrOne(h.Blocked), "1 if writes fail because a committed file cannot be created."},
		{"needs_recovery", "", zeroOrOne(h.NeedsRecovery), "1 if the last writer did not close the store."},
		{"filesystem_size_bytes", "", number(h.DiskBytes), "Size of the store's file system."},
		{"filesystem_free_bytes", "", number(h.FreeBytes), "Free space in the store's file system."},
		{"filesystem_inodes", "", number(h.Inodes), "Inodes in the store's file system, or 0 if their number is not fixed."},
		{"filesystem_free_inodes", "", number(h.FreeInodes), "Free inodes in the store's file system."},
		{"background_failures_total", "", number(h.BackgroundFailures), "Failed attempts at background work, such as checkpoints and GC."},
		{"last_failure_timestamp_seconds", "", number(failedAt), "Time of the last such failure, or 0."},
	}
}

// journalMetrics goes on past a journal that cannot be read, and returns its error with the rest.
func journalMetrics(ctx context.Context, db *persist.DB) (all []metric, failures error) {
	classes, err := db.Classes(ctx)
	if err != nil {
		return nil, err
	}
	for _, class := range classes {
		kind, err := classkind.Of(ctx, db, class)
		if err == nil && kind == classkind.Journal {
			all, err = appendJournalMetrics(ctx, all, db, class)
		}
		failures = errors.Join(failures, err)
	}
	return all, failures
}

func appendJournalMetrics(ctx context.Context, all []metric, db *persist.DB, class string) ([]metric, error) {
	j, err := journalfs.Open(db, &journalfs.Options{Class: class})
	if err != nil {
		return all, err
	}
	status, err := j.Status(ctx)
	if err := errors.Join(err, j.Close()); err != nil {
		return all, err
	}
	all = append(all, metric{"journal_entries", labels("class", class), number(status.Entries), "Entries in a journal."})
	for _, p := range status.Projections {
		which := labels("class", class, "projection", p.Name)
		all = append(all,
			metric{"projection_lag_entries", which, number(p.Lag), "Entries that a projection has yet to apply."},
			metric{"projection_needs_rebuild", which, zeroOrOne(p.NeedsRebuild), "1 if a projection awaits a rebuild."})
	}
	for _, p := range status.Peers {
		lag := max(0, status.LastPosition-p.Position)
		all = append(all, metric{"peer_lag_entries", labels("class", class, "peer", p.Name), number(lag), "Entries that a sync peer has yet to read."})
	}
	return all, nil
}

func classMetrics(ctx context.Context, db *persist.DB) ([]metric, error) {
	stats, err := db.Stats(ctx)
	if err != nil {
		return nil, err
	}
	usage, err := db.DiskUsage(ctx)
	if err != nil {
		return nil, err
	}
	all := []metric{{"disk_bytes", "", number(usage.Total), "Disk space that the whole store takes."}}
	for _, s := range stats {
		which := labels("class", s.Class)
		all = append(all,
			metric{"class_keys", which, number(s.Keys), "Keys that have a value."},
			metric{"class_versions", which, number(s.Versions), "Versions, tombstones included."},
			metric{"class_garbage_versions", which, number(s.Garbage), "Versions that retention gives up."},
			metric{"class_value_bytes", which, number(s.Bytes), "Size of all versions."},
			metric{"class_disk_bytes", which, number(usage.Classes[s.Class]), "Disk space that a class takes."})
	}
	return all, nil
}

// printPrometheus prints what it can measure, and then returns the errors of the rest.
func (a *app) printPrometheus(ctx context.Context, db *persist.DB, countFiles bool) error {
	h, err := db.Health(ctx)
	if err != nil {
		return err
	}
	all, failures := journalMetrics(ctx, db)
	if countFiles {
		counts, err := classMetrics(ctx, db)
		all, failures = append(all, counts...), errors.Join(failures, err)
	}
	// The format wants the lines of one name together.
	slices.SortStableFunc(all, func(a, b metric) int { return strings.Compare(a.name, b.name) })
	last := ""
	for _, m := range append(healthMetrics(h), all...) {
		name, kind := "fsjournal_"+m.name, "gauge"
		if strings.HasSuffix(name, "_total") {
			kind = "counter"
		}
		if name != last {
			a.line("# HELP " + name + " " + m.help)
			a.line("# TYPE " + name + " " + kind)
		}
		a.line(name + m.labels + " " + m.value.String())
		last = name
	}
	return failures
}
