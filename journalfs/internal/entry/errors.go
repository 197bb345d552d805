package entry

import (
	"errors"
	"fmt"
)

// ActivityError names the part of an activity that breaks a rule.
type ActivityError struct {
	Part   string
	Reason string
}

func (e *ActivityError) Error() string {
	return fmt.Sprintf("%v: %s: %s", ErrInvalidActivity, e.Part, e.Reason)
}

// Unwrap returns [ErrInvalidActivity].
func (e *ActivityError) Unwrap() error { return ErrInvalidActivity }

// Invalid returns an [ActivityError].
func Invalid(part, format string, args ...any) error {
	return &ActivityError{part, fmt.Sprintf(format, args...)}
}

// BadArgument returns an [ErrInvalidArgument].
func BadArgument(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalidArgument, fmt.Sprintf(format, args...))
}

// The names of an entry's fields, on disk and in imports and exports.
const (
	FieldPosition   = "position"
	FieldKind       = "kind"
	FieldKey        = "idempotency_key"
	FieldMember     = "member"
	FieldVerb       = "verb"
	FieldObject     = "object"
	FieldQuantity   = "quantity"
	FieldContext    = "context"
	FieldOccurredAt = "occurred_at"
	FieldRecordedAt = "recorded_at"
)

// The errors for bad input.
var (
	ErrInvalidActivity = errors.New("invalid activity")
	ErrInvalidArgument = errors.New("invalid argument")
)
