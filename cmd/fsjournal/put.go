package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

func init() { register(groupKeys, putCommand) }

// maxStructured bounds JSON and MessagePack, which are checked in memory.
const maxStructured = 256 << 20

type put struct {
	conditions
	ttl                     time.Duration
	file, ext               string
	newKey, raw, allowEmpty bool
}

func putCommand(a *app) *cobra.Command {
	p := new(put)
	cmd := &cobra.Command{
		Use:   "put CLASS KEY [VALUE]",
		Short: "Store a value, and print the key used",
		Long: `Store VALUE, a file or standard input, and print the key used.

An existing key keeps its format. One that holds JSON or MessagePack takes
JSON, as get prints it, and refuses anything else. Empty input does not replace
a value, unless --allow-empty is given.`,
		Example: `  fsjournal put pages FrontPage "Hello"
  fsjournal put photos --new-key --file cat.png
  fsjournal put carts anna "2 teas" --ttl 12h
  fsjournal get orders A17 | jq '.paid = true' | fsjournal put orders A17`,
		Args: func(cmd *cobra.Command, args []string) error { return takes(cmd, p.withKey(args)) },
		RunE: func(cmd *cobra.Command, args []string) error {
			if p.file == "" && cmd.Flags().Changed("file") { // probably an unset shell variable
				return usagef("--file is empty; for standard input, leave it out")
			}
			return p.run(cmd.Context(), a, p.withKey(args))
		},
	}
	cmd.Flags().StringVar(&p.file, "file", "", "store this `file`")
	cmd.Flags().StringVar(&p.ext, "ext", "", "the `extension` of the stored file, such as json or png")
	cmd.Flags().BoolVar(&p.newKey, "new-key", false, "generate the key; leave KEY out")
	cmd.Flags().BoolVar(&p.raw, "raw", false, "take MessagePack as it is, not as JSON")
	cmd.Flags().BoolVar(&p.allowEmpty, "allow-empty", false, "let empty input replace a value")
	cmd.Flags().BoolVar(&p.absent, "if-absent", false, "only if the key has no value")
	cmd.Flags().Var((*durationFlag)(&p.ttl), "ttl", "let the key expire after this long, such as 30m or 7d; without it, the key loses any TTL")
	p.addVersionFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("new-key", "if-absent", "if-version")
	return cmd
}

func (p *put) withKey(args []string) []string {
	if !p.newKey || len(args) == 0 {
		return args
	}
	return append([]string{args[0], keys.Generate()}, args[1:]...)
}

func (p *put) run(ctx context.Context, a *app, args []string) error {
	class, key := args[0], args[1]
	if key == "" { // probably an unset shell variable
		return usagef("KEY is empty; to have one generated, use --new-key")
	}
	p.ext = strings.ToLower(strings.TrimPrefix(p.ext, "."))
	_, err := keys.Validate(key)
	if err := cmp.Or(keys.CheckClass(class), err, keys.CheckExt(cmp.Or(p.ext, codec.Text))); err != nil {
		return err // before a store is made for it
	}
	input, ext, err := p.input(a, args[2:])
	if err != nil {
		return err
	}
	buffered := bufio.NewReader(input)
	empty, err := isEmpty(buffered)
	if err != nil {
		return err
	}
	if buffered.Buffered() < 3 {
		all, _ := buffered.Peek(buffered.Buffered())
		buffered.Reset(strings.NewReader(string(all))) // a terminal would wait for a second Ctrl-D
	}
	db, err := a.open(creating)
	if err != nil {
		return err
	}
	old, hasContent, err := currentVersion(ctx, db, class, key)
	if err != nil {
		return err
	}
	opts := p.options()
	if empty && !p.allowEmpty && !p.absent { // a failed command often leaves empty input
		if hasContent {
			return adviceError{fmt.Errorf("the input is empty, and %s/%s has a value", class, key),
				"nothing was written; to replace the value with nothing, add --allow-empty"}
		}
		opts = append(opts, persist.IfVersion(old))
	}
	v, err := p.store(ctx, db, class, key, buffered, cmp.Or(p.ext, old.Ext, ext), opts)
	if err != nil {
		return err
	}
	return a.printEither(jsonOf(v), "%s", v.Key)
}

// isEmpty counts a lone line ending as nothing, since echo adds one to an empty variable.
func isEmpty(r *bufio.Reader) (bool, error) {
	start, err := r.Peek(3)
	if errors.Is(err, io.EOF) {
		return strings.Trim(string(start), "\r\n") == "", nil
	}
	return false, err
}

// currentVersion returns the version of a key's value, or the zero Version if it has none.
func currentVersion(ctx context.Context, db *persist.DB, class, key string) (v persist.Version, hasContent bool, err error) {
	value, err := db.Open(ctx, class, key)
	if errors.Is(err, persist.ErrNotFound) {
		return v, false, nil
	} else if err != nil {
		return v, false, err
	}
	empty, err := isEmpty(bufio.NewReader(value))
	if errors.Is(err, persist.ErrDamaged) { // a put is one way to repair that
		err = nil
	}
	return value.Version, !empty, errors.Join(err, value.Close())
}

// input returns the value, and the extension that it gets under a new key.
func (p *put) input(a *app, value []string) (io.Reader, string, error) {
	switch {
	case len(value) > 0 && p.file != "":
		return nil, "", usagef("give VALUE or --file, not both")
	case len(value) > 0:
		return strings.NewReader(value[0]), codec.Text, nil
	case p.file == "" || p.file == "-":
		if isTerminal(os.Stdin) {
			a.message("type the value, and end it with Ctrl-D")
		}
		return a.in, codec.Binary, nil
	}
	file, err := os.Open(p.file)
	if err != nil {
		return nil, "", err
	}
	a.atExit(file.Close)
	ext := cmp.Or(keys.ExtOf(p.file), codec.Binary)
	p.raw = p.raw || ext == codec.Msgpack
	return file, ext, nil
}

func (p *put) store(ctx context.Context, db *persist.DB, class, key string, input io.Reader, ext string, opts []persist.WriteOption) (persist.Version, error) {
	opts = append(opts, persist.Ext(ext), persist.TTL(p.ttl))
	if !codec.Structured(ext) {
		return db.Store(ctx, class, key, input, opts...)
	}
	data, err := io.ReadAll(io.LimitReader(input, maxStructured+1))
	if err != nil {
		return persist.Version{}, err
	}
	given := codec.JSON
	if p.raw {
		given = ext
	}
	err = codec.Validate(given, data)
	if len(data) > maxStructured {
		err = errors.New("it is over 256 MiB")
	}
	if err != nil {
		return persist.Version{}, adviceError{fmt.Errorf("%s/%s is stored as .%s, and the value is not valid %s: %w", class, key, ext, given, err),
			"nothing was written; to store it as it is, add --ext txt or --ext bin"}
	}
	if given == ext {
		return db.Store(ctx, class, key, data, opts...)
	}
	v, err := db.Update(ctx, class, key, func(persist.Object) (any, error) { return json.RawMessage(data), nil }, opts...)
	if errors.Is(err, persist.ErrDamaged) { // the old value's types cannot be kept
		return db.Store(ctx, class, key, json.RawMessage(data), opts...)
	}
	return v, err
}
