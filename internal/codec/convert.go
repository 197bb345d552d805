package codec

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/vmihailenco/msgpack/v5"
)

// MessagePack is shown and edited as JSON, which has fewer types. When the JSON is converted back, an
// unedited part keeps its exact bytes, and an edited part keeps its MessagePack type if it can.

// jsonToMsgpack converts JSON to MessagePack. It takes types from replaces, the old content, which may
// be nil.
func jsonToMsgpack(text, replaces []byte) ([]byte, error) {
	var value any
	if err := parseJSON(text, &value); err != nil {
		return nil, err
	}
	if !utf8.Valid(text) {
		return nil, errNotUTF8
	}
	old := new(node)
	if validateMsgpack(replaces) == nil {
		old = parseNode(&scanner{replaces})
	}
	c := new(converter)
	c.out = msgpack.NewEncoder(&c.buf)
	if err := c.value(value, old); err != nil {
		return nil, err
	}
	return c.buf.Bytes(), validateMsgpack(c.buf.Bytes()) // to enforce maxDepth
}

type converter struct {
	buf bytes.Buffer
	out *msgpack.Encoder // writes to buf
}

// value writes a value in the place of old, which is the zero node for a new one.
func (c *converter) value(value any, old *node) error {
	if old.raw != nil && reflect.DeepEqual(value, old.asJSON) {
		c.buf.Write(old.raw)
		return nil
	}
	switch v := value.(type) {
	case string:
		return c.text(v, old)
	case json.Number:
		return c.number(v, old)
	case []any:
		return c.list(v, old)
	case map[string]any:
		if _, ok := v[extTypeName]; ok && old.kind == kindExt {
			return c.extension(v)
		}
		return c.object(v, old)
	}
	return c.out.Encode(value)
}

func (c *converter) text(text string, old *node) error {
	switch old.kind {
	case kindBytes:
		if data, err := base64.StdEncoding.DecodeString(text); err == nil {
			return c.out.EncodeBytes(data)
		}
	case kindExt:
		if t, err := time.Parse(time.RFC3339Nano, text); err == nil {
			return c.out.EncodeTime(t)
		}
	case kindFloat32, kindFloat64:
		if f, ok := map[string]float64{"NaN": math.NaN(), "Infinity": math.Inf(1), "-Infinity": math.Inf(-1)}[text]; ok {
			return c.float(f, old)
		}
	case kindString:
		if !utf8.Valid(old.data) && strings.Contains(text, "\ufffd") {
			return errors.New("the text that it replaces is not UTF-8, and the edit would lose those bytes")
		}
	}
	return c.out.EncodeString(text)
}

func (c *converter) number(n json.Number, old *node) error {
	const float64Digits = 17
	parsed, err := parseNumber(n)
	switch v := parsed.(type) {
	case int64:
		if f := float64(v); old.isFloat() && f < 1<<63 && int64(f) == v {
			return c.float(f, old)
		}
		return c.out.EncodeInt(v)
	case uint64:
		if f := float64(v); old.isFloat() && f < 1<<64 && uint64(f) == v {
			return c.float(f, old)
		}
		return c.out.EncodeUint(v)
	case float64:
		mantissa, _, _ := strings.Cut(strings.ToLower(string(n)), "e")
		digits := strings.Trim(strings.ReplaceAll(mantissa, ".", ""), "-0")
		exact := len(digits) <= float64Digits || string(n) == strconv.FormatFloat(v, 'f', 0, 64)
		if err == nil && exact && (v != 0 || digits == "") {
			return c.float(v, old)
		}
	}
	return fmt.Errorf("MessagePack has no number that holds %.60s", n)
}

// float keeps the type float32, unless that would change the number as JSON shows it.
func (c *converter) float(f float64, old *node) error {
	if old.kind == kindFloat32 {
		shortest, _ := strconv.ParseFloat(strconv.FormatFloat(float64(float32(f)), 'g', -1, 32), 64)
		if math.IsNaN(f) || float64(float32(f)) == f || shortest == f && f != math.Trunc(f) {
			return c.out.EncodeFloat32(float32(f))
		}
	}
	return c.out.EncodeFloat64(f)
}

func (c *converter) extension(object map[string]any) error {
	number, _ := object[extTypeName].(json.Number)
	text, isText := object[extDataName].(string)
	id, idErr := strconv.ParseInt(string(number), 10, 8)
	data, dataErr := base64.StdEncoding.DecodeString(text)
	if len(object) != 2 || !isText || idErr != nil || dataErr != nil {
		return fmt.Errorf("an extension value needs just %q, from -128 to 127, and %q", extTypeName, extDataName)
	}
	err := c.out.EncodeExtHeader(int8(id), len(data))
	c.buf.Write(data)
	return err
}

// list takes each element's type from an old element with the same JSON, at any index, or else from
// the old element at its own index.
func (c *converter) list(list []any, old *node) error {
	byText := map[string]*node{} // nil where different values have the same JSON
	for _, item := range old.items {
		text := string(jsonText(item.asJSON))
		if other, seen := byText[text]; seen && (other == nil || !bytes.Equal(other.raw, item.raw)) {
			item = nil
		}
		byText[text] = item
	}
	err := c.out.EncodeArrayLen(len(list))
	unmoved := len(list) == len(old.items) || len(list) > len(old.items) && reflect.DeepEqual(list[:len(old.items)], old.asJSON)
	for i := 0; i < len(list) && err == nil; i++ {
		model := new(node)
		if old.kind == kindArray && len(old.items) > 0 {
			model = old.items[min(i, len(old.items)-1)]
			same, found := byText[string(jsonText(list[i]))]
			inPlace := unmoved && reflect.DeepEqual(list[i], model.asJSON)
			if found && same == nil && !inPlace {
				return inElement(errors.New("several old elements of different types look like it"), i)
			}
			model = cmp.Or(same, model)
		}
		err = inElement(c.value(list[i], model), i)
	}
	return err
}

// object writes the old keys that remain, in their order, and then the new ones.
func (c *converter) object(object map[string]any, old *node) error {
	if err := c.out.EncodeMapLen(len(object)); err != nil {
		return err
	}
	added := maps.Clone(object)
	for i, label := range old.labels {
		if value, kept := object[label]; kept {
			delete(added, label)
			c.buf.Write(old.keys[i].raw)
			if err := c.value(value, old.items[i]); err != nil {
				return inField(err, label)
			}
		}
	}
	// A map with keys other than strings is not a struct, so new entries take the types of an old one.
	keyModel, valueModel := new(node), new(node)
	if i := slices.IndexFunc(old.keys, func(key *node) bool { return key.kind != kindString }); i >= 0 {
		keyModel, valueModel = old.keys[i], old.items[i]
	}
	for _, label := range slices.Sorted(maps.Keys(added)) {
		if err := cmp.Or(c.key(label, keyModel), c.value(added[label], valueModel)); err != nil {
			return inField(err, label)
		}
	}
	return nil
}

// key writes a new key with the type of model, if that would be shown as label.
func (c *converter) key(label string, model *node) error {
	if id, err := uuid.Parse(label); err == nil && model.isUUID() {
		return c.out.EncodeBytes(id[:])
	}
	var value any
	if _, isText := model.asJSON.(string); !isText && model.raw != nil &&
		parseJSON([]byte(label), &value) == nil && reflect.TypeOf(value) == reflect.TypeOf(model.asJSON) && string(jsonText(value)) == label {
		return c.value(value, model)
	}
	return c.text(label, model)
}
