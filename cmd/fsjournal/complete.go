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
	complete := a.completeWith(append([]completer{classNames}, slices.Repeat([]completer{keyNames}, count)...)...)
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 && count == 0 {
			return nil, cobra.ShellCompDirectiveFilterDirs
		}
		return complete(cmd, args, typed)
	}
}

// A completer returns the candidates for one argument, given those before it. It drops errors, since
// a shell can do nothing with them.
type completer func(ctx context.Context, db *persist.DB, args []string, typed string) []string

// completeWith completes each argument with its completer, which is nil for free text.
func (a *app) completeWith(completers ...completer) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		i := len(args)
		if strings.HasSuffix(cmd.Use, "...]") {
			i = min(i, len(completers)-1)
		}
		db, err := a.open(reading)
		if err != nil || i >= len(completers) || completers[i] == nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		names := slices.DeleteFunc(completers[i](cmd.Context(), db, args, typed), func(name string) bool { return !strings.HasPrefix(name, typed) })
		if len(names) == 1 && strings.HasSuffix(names[0], "/") {
			return names, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func classNames(ctx context.Context, db *persist.DB, _ []string, _ string) []string {
	classes, _ := db.Classes(ctx)
	return classes
}

func classesWhere(holds func(context.Context, *persist.DB, string) (bool, error)) completer {
	return func(ctx context.Context, db *persist.DB, args []string, typed string) []string {
		return slices.DeleteFunc(classNames(ctx, db, args, typed), func(class string) bool {
			ok, _ := holds(ctx, db, class)
			return !ok
		})
	}
}

// keyNames completes a key of the class that is the first argument.
func keyNames(ctx context.Context, db *persist.DB, args []string, typed string) []string {
	return nextSegments(ctx, db, args[0], typed)
}

// versionNames completes a version of the key that the first two arguments name.
func versionNames(ctx context.Context, db *persist.DB, args []string, _ string) (names []string) {
	for v, err := range db.History(ctx, args[0], args[1]) {
		if err != nil || len(names) == maxCompletions {
			break
		}
		names = append(names, keys.FormatTime(v.Time))
	}
	return names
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
