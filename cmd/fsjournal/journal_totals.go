package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/journalfs"
)

func (a *journalApp) totalsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "totals",
		Short: "Count activities and sum their quantities",
		Long: `Count activities and sum their quantities, leaving out those that were cancelled.
Groups come largest first, and days in order.`,
		Example: `  fsjournal journal totals --verb order.paid --since 2027-01-01
  fsjournal journal totals --by member --limit 10`,
	}
	filter := filterFlags(cmd, "groups")
	by := cmd.Flags().String("by", "", "give a total for each `member|object|verb|day`")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("by",
		cobra.FixedCompletions([]string{"member", "object", "verb", "day"}, cobra.ShellCompDirectiveNoFileComp)))
	cmd.RunE = a.with(reading, func(cmd *cobra.Command, j *journalfs.Journal, _ []string) error {
		if *by != "" {
			totals, err := j.TotalsBy(cmd.Context(), filter(), journalfs.Grouping(*by))
			if err != nil {
				return err
			}
			return a.printGroups(*by, totals)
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

func (a *journalApp) printGroups(by string, totals []journalfs.Total) error {
	var largest int64
	for _, total := range totals {
		largest = max(largest, total.Quantity)
	}
	t := a.table(strings.ToUpper(by), ">COUNT", ">QUANTITY", "")
	defer t.flush()
	for _, total := range totals {
		count, quantity := decimal(total.Count), decimal(total.Quantity)
		switch {
		case a.json:
			if err := a.printJSON(map[string]any{by: total.Group, "count": total.Count, "quantity": total.Quantity}); err != nil {
				return err
			}
		case a.terminal:
			t.row(cmp.Or(total.Group, "(none)"), count, quantity, bar(total.Quantity, largest))
		default:
			t.row(total.Group, count, quantity)
		}
	}
	return nil
}

// bar draws a share in eighths of a character, and never as nothing.
func bar(part, whole int64) string {
	const width = 30
	eighths := max(1, int(float64(part)/float64(max(part, whole, 1))*width*8))
	return strings.Repeat("█", eighths/8) + [...]string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
}
