package main

import (
	"cmp"
	"iter"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/journalfs"
)

func (a *journalApp) totalsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "totals",
		Short: "Count activities and sum their quantities",
		Long: `Count activities and sum their quantities, leaving out those that were cancelled.

--by gives a total for each member, object, verb, hour, day, week or month, or for several of these at once.
Periods come in order, and other groups largest first. They follow the clocks of --tz, and weeks start on Monday.`,
		Example: `  fsjournal journal totals --verb order.paid --since 2027-01-01
  fsjournal journal totals --by member --limit 10
  fsjournal journal totals --by month,verb --tz Europe/Berlin`,
	}
	filter := filterFlags(cmd, "groups")
	by := cmd.Flags().StringSlice("by", nil, "give a total for each `group`, such as member or day,verb; may be repeated")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("by",
		cobra.FixedCompletions([]string{"member", "object", "verb", "hour", "day", "week", "month"}, cobra.ShellCompDirectiveNoFileComp)))
	cmd.RunE = a.with(reading, func(cmd *cobra.Command, j *journalfs.Journal, _ []string) error {
		if len(*by) > 0 {
			breakdown := journalfs.Breakdown{Zone: zoneOf(cmd)}
			for _, name := range *by {
				breakdown.By = append(breakdown.By, journalfs.Grouping(strings.TrimSpace(name)))
			}
			return a.printGroups(breakdown.By, j.Groups(cmd.Context(), filter(), breakdown))
		}
		if f := filter(); f.Limit != 0 || f.Reverse {
			return usagef("--limit and --reverse choose among groups, so they need --by")
		}
		total, err := j.Totals(cmd.Context(), filter())
		if err != nil {
			return err
		}
		if a.json {
			return a.printJSON(map[string]int64{"count": total.Count, "quantity": total.Quantity})
		}
		t := a.table(">COUNT", ">QUANTITY")
		t.row(decimal(total.Count), decimal(total.Quantity))
		t.flush()
		return nil
	})
	return cmd
}

func (a *journalApp) printGroups(by []journalfs.Grouping, groups iter.Seq2[journalfs.Group, error]) error {
	var header []string
	for _, name := range by {
		header = append(header, strings.ToUpper(string(name)))
	}
	t := a.table(append(header, ">COUNT", ">QUANTITY", "")...)
	defer t.flush()
	bars := barChart{table: t}
	defer bars.flush()
	for g, err := range groups {
		switch {
		case err != nil:
			return err
		case a.json:
			row := map[journalfs.Grouping]any{"count": g.Count, "quantity": g.Quantity}
			for i, name := range g.Names {
				row[by[i]] = name
			}
			if err := a.printJSON(row); err != nil {
				return err
			}
		case a.terminal:
			bars.add(g)
		default:
			t.row(append(g.Names, decimal(g.Count), decimal(g.Quantity))...)
		}
	}
	return nil
}

// barChart prints groups with a bar for each, scaled to the largest quantity.
type barChart struct {
	table   *table
	groups  []journalfs.Group // not yet printed
	largest int64
}

// barChartRows is how many groups are measured together, so that memory stays bounded.
const barChartRows = 50_000

func (c *barChart) add(g journalfs.Group) {
	c.groups, c.largest = append(c.groups, g), max(c.largest, g.Quantity)
	if len(c.groups) == barChartRows {
		c.flush()
	}
}

func (c *barChart) flush() {
	for _, g := range c.groups {
		for i, name := range g.Names {
			g.Names[i] = cmp.Or(name, "(none)")
		}
		c.table.row(append(g.Names, decimal(g.Count), decimal(g.Quantity), bar(g.Quantity, c.largest))...)
	}
	c.groups = c.groups[:0]
}

// bar draws a share in eighths of a character, and never as nothing.
func bar(part, whole int64) string {
	const width = 30
	eighths := max(1, int(float64(part)/float64(max(part, whole, 1))*width*8))
	return strings.Repeat("█", eighths/8) + [...]string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
}
