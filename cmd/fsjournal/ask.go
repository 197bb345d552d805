package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// canAsk reports whether a person would see a question, and could answer it.
func canAsk() bool { return isTerminal(os.Stdin) && isTerminal(os.Stderr) }

// ask reports whether the answer to a question is yes. An empty line is the usual answer, and the end of input is no.
func (a *app) ask(question string, usual bool) (bool, error) {
	choices := "[y/N]"
	if usual {
		choices = "[Y/n]"
	}
	_ = a.out.Flush()
	fmt.Fprintf(os.Stderr, "fsjournal: %s %s ", question, choices)
	answer, err := bufio.NewReader(io.LimitReader(a.in, 100)).ReadString('\n')
	if err != nil || !isTerminal(os.Stdin) {
		fmt.Fprintln(os.Stderr)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return false, err
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes" || answer == "" && err == nil && usual, nil
}

// confirm asks a question, and fails with the refusal unless the answer is yes.
func (a *app) confirm(question, refusal string) error {
	if yes, err := a.ask(question, false); yes || err != nil {
		return err
	}
	return adviceError{errors.New(refusal), "answer y, or pass --yes"}
}
