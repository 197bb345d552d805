package entry

import (
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/fsjournal/fsjournal/journalfs/internal/flatjson"
)

// Context holds an activity's named values.
type Context map[string]any

// UnmarshalJSON reads a JSON object, keeping integers exact.
func (c *Context) UnmarshalJSON(data []byte) (err error) {
	if string(data) != "null" {
		*c, err = ParseContext(string(data))
	}
	return err
}

// AppendContext appends a valid context as a JSON object, in order of name.
func AppendContext(dst []byte, c Context) []byte {
	names := make([]string, 0, maxContextValues)
	for name := range c {
		names = append(names, name)
	}
	slices.Sort(names)
	dst = append(dst, '{')
	for i, name := range names {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(flatjson.AppendString(dst, name), ':')
		switch value := c[name].(type) {
		case int64:
			dst = strconv.AppendInt(dst, value, 10)
		case bool:
			dst = strconv.AppendBool(dst, value)
		case string:
			dst = flatjson.AppendString(dst, value)
		default:
			dst = append(dst, "null"...)
		}
	}
	return append(dst, '}')
}

// ParseContext reads a JSON object. An empty one is a nil Context.
func ParseContext(text string) (Context, error) {
	var c Context
	s := flatjson.Scan(text)
	for s.Next() {
		if c == nil {
			c = Context{}
		}
		before := len(c)
		switch s.Value.Type {
		case flatjson.String:
			c[s.Name] = s.Value.Text
		case flatjson.Bool:
			c[s.Name] = s.Value.Text == "true"
		default:
			n, err := strconv.ParseInt(strings.TrimSuffix(s.Value.Text, ".0"), 10, 64) // as data frames write them
			if err != nil {
				return nil, Invalid(FieldContext, "%.70q must be a whole number of 64 bits, a boolean or a string", s.Name)
			}
			c[s.Name] = n
		}
		if len(c) == before {
			return nil, Invalid(FieldContext, "%.70q is given twice", s.Name)
		}
	}
	if s.Err() != nil {
		return nil, Invalid(FieldContext, "%v", s.Err())
	}
	return c, nil
}

// ValidateContext checks a normalized context.
func ValidateContext(c Context) error {
	if len(c) > maxContextValues {
		return Invalid(FieldContext, "%d values are more than %d", len(c), maxContextValues)
	}
	for name, value := range c {
		if len(name) > MaxName || !isWord(name, "") {
			return Invalid(FieldContext, "the name %.70q must be 1 to %d of a-z, 0-9 and _, starting with a letter", name, MaxName)
		}
		switch value := value.(type) {
		case int64, bool:
		case string:
			if err := validateText(FieldContext, value, maxContextString); err != nil {
				return err
			}
		default:
			return Invalid(FieldContext, "%s is a %T, not an int64, a bool or a string", name, value)
		}
	}
	return nil
}

// Normalize returns a copy whose values have the types that reading gives them.
func Normalize(c Context) Context {
	if len(c) == 0 {
		return nil
	}
	out := make(Context, len(c))
	for name, value := range c {
		switch v := reflect.ValueOf(value); {
		case v.CanInt():
			value = v.Int()
		case v.CanUint() && v.Uint() <= math.MaxInt64:
			value = int64(v.Uint())
		case v.Kind() == reflect.String:
			value = v.String()
		case v.Kind() == reflect.Bool:
			value = v.Bool()
		}
		out[name] = value
	}
	return out
}
