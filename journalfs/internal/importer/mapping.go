package importer

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/fsjournal/fsjournal/internal/scalar"
	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/flatjson"
)

// mapping builds fields and context values from a file's columns. The zero mapping builds none.
type mapping struct {
	fields   []template
	contexts []template

	// The columns that the templates name. Their values follow the fields' in a row.
	columns, folded []string
	met             []bool // whether any JSON object has had the column
	anyObject       bool   // whether any has been read to its end
}

// template is fixed text and columns.
type template struct {
	target string // as given
	field  column
	name   string // of a context value
	quoted bool   // the context value is a string, whatever it looks like
	parts  []templatePart
}

// templatePart is a column if its place in the row is not 0, and otherwise text.
type templatePart struct {
	text   string
	place  int
	places int // of decimals that become whole
}

const contextPrefix = entry.FieldContext + "."

var templateToken = regexp.MustCompile(`\{\{|\}\}|\{([^{}]+?)(?:\* *1(0{1,9}) *)?\}|[{}]|[^{}]+`)

func newMapping(templates map[string]string) (m mapping, err error) {
	for _, target := range slices.Sorted(maps.Keys(templates)) {
		t, text := template{target: target, field: colContext}, templates[target]
		name, inContext := strings.CutPrefix(target, contextPrefix)
		if inContext {
			t.name = name
			text, t.quoted = scalar.Unquote(text)
			if err := entry.ValidateContext(entry.Context{name: true}); err != nil {
				return m, entry.BadArgument("the map for %s: %v", target, err)
			}
		} else if t.field, err = m.newField(target); err != nil {
			return m, err
		}
		if t.parts, err = m.parseTemplate(text); err != nil {
			return m, entry.BadArgument("the map for %s: %v", target, err)
		}
		if t.field == colKey && !slices.ContainsFunc(t.parts, func(p templatePart) bool { return p.place != 0 }) {
			return m, entry.BadArgument("the map for %s names no {column}, so all rows would have the same key", target)
		}
		if inContext {
			m.contexts = append(m.contexts, t)
		} else {
			m.fields = append(m.fields, t)
		}
	}
	m.met = make([]bool, len(m.columns))
	return m, nil
}

func (m *mapping) newField(target string) (column, error) {
	col, ok := knownColumn(target)
	switch {
	case !ok:
		return col, entry.BadArgument("a map sets %s or %sNAME, not %.70q", strings.Join(entry.FieldNames[:], ", "), contextPrefix, target)
	case m.sets(col):
		return col, entry.BadArgument("the map sets %s twice", entry.FieldNames[col])
	}
	return col, nil
}

func (m *mapping) parseTemplate(text string) (parts []templatePart, err error) {
	for _, token := range templateToken.FindAllStringSubmatch(text, -1) {
		switch whole, name := token[0], strings.TrimSpace(token[1]); {
		case name != "":
			if !slices.Contains(m.columns, name) {
				m.columns, m.folded = append(m.columns, name), append(m.folded, foldName(name))
			}
			parts = append(parts, templatePart{name, int(numColumns) + slices.Index(m.columns, name), len(token[2])})
		case whole == "{{" || whole == "}}":
			parts = append(parts, templatePart{text: whole[:1]})
		case strings.ContainsAny(whole, "{}"):
			return nil, fmt.Errorf("%q has a stray brace; write a column as {Name}, and a brace itself twice", text)
		default:
			parts = append(parts, templatePart{text: whole})
		}
	}
	return parts, nil
}

func (m *mapping) isEmpty() bool { return len(m.fields)+len(m.contexts) == 0 }

func (m *mapping) sets(col column) bool {
	return slices.ContainsFunc(m.fields, func(t template) bool { return t.field == col })
}

// takeJSON puts a member of an object into the row if a template names it, or a member inside it.
func (m *mapping) takeJSON(row rowValues, path, name string, value flatjson.Value) error {
	if m.isEmpty() {
		return nil
	}
	path += foldName(name)
	inside := false
	for i, folded := range m.folded {
		rest, ok := strings.CutPrefix(folded, path)
		switch {
		case !ok:
		case rest == "" && row[int(numColumns)+i] != "":
			return fmt.Errorf("the column %q appears twice", m.columns[i])
		case rest == "":
			row[int(numColumns)+i], m.met[i] = value.Text, true
			if err := m.checkFits(i, value); err != nil {
				return err
			}
		case rest[0] == '.' && value.Type == flatjson.Null:
			m.met[i] = true
		case rest[0] == '.':
			inside = value.Type == flatjson.Object
		}
	}
	if !inside {
		return nil
	}
	s := flatjson.Scan(value.Text)
	for s.Next() {
		if err := m.takeJSON(row, path+".", s.Name, s.Value); err != nil {
			return err
		}
	}
	return s.Err()
}

// checkFits refuses an object or an array as the value of a column that goes into a field other than the context.
func (m *mapping) checkFits(col int, value flatjson.Value) error {
	if value.Type != flatjson.Object && value.Type != flatjson.Array {
		return nil
	}
	for _, t := range m.fields {
		if t.field != colContext && slices.ContainsFunc(t.parts, func(p templatePart) bool { return p.place == int(numColumns)+col }) {
			return entry.Invalid(entry.FieldNames[t.field], "the column %q holds an object or an array; name a value inside it, as in {%s.id}", m.columns[col], m.columns[col])
		}
	}
	return nil
}

// checkAllMet refuses a column that no JSON object has, since its name may be misspelled.
func (m *mapping) checkAllMet() error {
	if i := slices.Index(m.met, false); i >= 0 && m.anyObject {
		return fmt.Errorf("the file has %w %q in any of its objects", ErrMissingColumn, m.columns[i])
	}
	return nil
}

func (m *mapping) setFields(row rowValues) (err error) {
	for i := range m.fields {
		t := &m.fields[i]
		if row[t.field], err = t.expand(row); err != nil {
			return err
		}
	}
	return nil
}

// withValues returns a context with the mapped values added.
func (m *mapping) withValues(given entry.Context, row rowValues) (entry.Context, error) {
	if len(m.contexts) == 0 {
		return given, nil
	}
	c := entry.Context{}
	maps.Copy(c, given)
	for i := range m.contexts {
		t := &m.contexts[i]
		switch text, err := t.expand(row); {
		case err != nil:
			return nil, err
		case text == "":
		case t.quoted:
			c[t.name] = text
		case strings.EqualFold(text, "true") || strings.EqualFold(text, "false"): // spreadsheets write TRUE
			c[t.name] = strings.EqualFold(text, "true")
		default:
			c[t.name] = scalar.Parse(text)
		}
	}
	if len(c) == 0 {
		return nil, nil
	}
	return c, entry.ValidateContext(c)
}

// expand returns "" if all of the template's columns are empty. A required field needs each of its columns, since
// without one, different rows might get the same key or member. So does a quantity, since a missing amount is not 1.
func (t *template) expand(row rowValues) (string, error) {
	var text strings.Builder
	columns, empty := 0, 0
	for _, part := range t.parts {
		if part.place == 0 {
			text.WriteString(part.text)
			continue
		}
		columns++
		value := row[part.place]
		if value == "" || value == "NULL" {
			if slices.Contains(requiredColumns, t.field) || t.field == colQuantity {
				return "", entry.Invalid(entry.FieldNames[t.field], "the column %q is empty", part.text)
			}
			empty++
			continue
		}
		value, err := t.adapt(value, part.places)
		if err != nil {
			return "", err
		}
		text.WriteString(value)
	}
	if columns > 0 && empty == columns {
		return "", nil
	}
	return text.String(), nil
}

var verbSpaces = strings.NewReplacer(" ", "_", "-", "_")

// adapt makes a column's value fit the field.
func (t *template) adapt(value string, places int) (string, error) {
	if places > 0 {
		n, err := parseScaled(t.target, value, places)
		return strconv.FormatInt(n, 10), err
	}
	switch t.field {
	case colVerb:
		return verbSpaces.Replace(strings.ToLower(value)), nil
	case colKey:
		return escapeSpaces(value), checkNotRounded(entry.FieldKey, value)
	case colMember, colObject:
		return value, checkNotRounded(entry.FieldNames[t.field], value)
	default:
		return value, nil
	}
}

// escapeSpaces writes white space, which a key cannot hold, as in a URL.
func escapeSpaces(text string) string {
	for _, r := range text {
		if unicode.IsSpace(r) {
			text = strings.ReplaceAll(text, string(r), url.PathEscape(string(r)))
		}
	}
	return text
}
