package codec

import (
	"errors"
	"fmt"
	"reflect"
)

// maxDepth bounds nesting. Encoding recurses, and a stack overflow cannot be recovered from.
const maxDepth = 1000

var errTooDeep = errors.New("it refers to itself, or is nested over 1000 deep")

// ErrUnserializable is matched by every [UnserializableError].
var ErrUnserializable = errors.New("the value cannot be stored")

// UnserializableError says which part of a value cannot be stored.
type UnserializableError struct {
	Part   string // such as "main.Order.Lines[2].Notify"
	Reason string
}

func (e *UnserializableError) Error() string { return "cannot store " + e.Part + ": " + e.Reason }

// Unwrap returns [ErrUnserializable].
func (e *UnserializableError) Unwrap() error { return ErrUnserializable }

// MalformedError means that content is not in the format that its extension names.
type MalformedError struct{ Err error }

func (e *MalformedError) Error() string { return e.Err.Error() }

// partError is an error in one part of a value.
type partError struct {
	part string // such as ".Lines[2]"
	err  error
}

func (e *partError) Error() string { return e.err.Error() + ", at " + e.part }
func (e *partError) Unwrap() error { return e.err }

// splitPart returns the part that an error is about, or "", and its cause.
func splitPart(err error) (part string, cause error) {
	if inner, ok := err.(*partError); ok { //nolint:errorlint // a wrapped one is about another value
		return inner.part, inner.err
	}
	return "", err
}

func within(err error, outer string) error {
	if errors.Is(err, errTooDeep) {
		return err // the path would be a thousand steps long
	}
	part, cause := splitPart(err)
	return &partError{outer + part, cause}
}

func inField(err error, name string) error {
	if err == nil {
		return nil
	}
	return within(err, "."+name)
}

func inElement(err error, i int) error {
	if err == nil {
		return nil
	}
	return within(err, fmt.Sprintf("[%d]", i))
}

func inEntry(err error, key reflect.Value) error {
	switch {
	case err == nil:
		return nil
	case key.Kind() == reflect.String:
		return within(err, fmt.Sprintf("[%.40q]", key.String()))
	case isNumber(key.Kind()):
		return within(err, fmt.Sprintf("[%v]", key))
	}
	return within(err, "[a key]") // printing it could follow a cycle
}

// unserializable returns the [UnserializableError] for an error in the named value.
func unserializable(name string, err error) error {
	part, cause := splitPart(err)
	return &UnserializableError{Part: name + part, Reason: cause.Error()}
}

func unreadable(err error) error {
	part, cause := splitPart(err)
	return &partError{part, fmt.Errorf("it could not be read back: %w", cause)}
}

func noStoredForm(v reflect.Value) error { return fmt.Errorf("a %s has no stored form", v.Kind()) }

func recoverInto(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("%v", r)
	}
}

func errUnknownType(t reflect.Type) error {
	return fmt.Errorf("the interface %s does not say which type to decode into", t)
}
