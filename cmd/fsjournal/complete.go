package main

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

const maxCompletions = 1000

var keyArgument = regexp.MustCompile(`\b(KEY|PREFIX|FROM|TO)\b`)

// completion completes the class and the keys that a command's Use names. If it names no key, the
// arguments after the class complete as directories.
func (a *app) completion(cmd *cobra.Command) cobra.CompletionFunc {
	if !strings.Contains(cmd.Use, "CLASS") {
		return nil
	}
	count := len(keyArgument.FindAllString(cmd.Use, -1))
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 && count == 0 {
			return nil, cobra.ShellCompDirectiveFilterDirs
		}
		db, err := a.open(reading)
		if err != nil || len(args) > count {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		if len(args) == 0 {
			classes, _ := db.Classes(cmd.Context()) // a shell can do nothing with an error
			return slices.DeleteFunc(classes, func(c string) bool { return !strings.HasPrefix(c, typed) }), cobra.ShellCompDirectiveNoFileComp
		}
		names := nextSegments(cmd.Context(), db, args[0], typed)
		if len(names) == 1 && strings.HasSuffix(names[0], "/") {
			return names, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// nextSegments returns the keys that start with typed, each cut after its next slash.
func nextSegments(ctx context.Context, db *persist.DB, class, typed string) (names []string) {
	folder, _ := keys.Split(typed)
	for child, err := range db.Children(ctx, class, folder) {
		if err != nil || len(names) == maxCompletions {
			break
		}
		name := folder + child.Name
		if child.Folder {
			name += "/"
		}
		if strings.HasPrefix(name, typed) {
			names = append(names, name)
		}
	}
	return names
}
