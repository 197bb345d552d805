package codec

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/google/uuid"
)

// The field names of the JSON object that stands for an extension value.
const extTypeName, extDataName = "$ext", "base64"

// node is a parsed MessagePack value, with its JSON form.
type node struct {
	token
	raw    []byte
	asJSON any     // as parseJSON would give it
	items  []*node // of an array, or the values of a map
	keys   []*node // of a map
	labels []string
}

// msgpackToJSON converts any valid MessagePack to JSON.
func msgpackToJSON(data []byte) []byte { return jsonText(parseNode(&scanner{data}).asJSON) }

func jsonText(asJSON any) []byte {
	text, _ := JSONLine(asJSON) // every type in it has a JSON form
	return bytes.TrimSuffix(text, []byte("\n"))
}

func parseNode(s *scanner) *node {
	start := s.rest
	n := &node{token: s.next()}
	switch n.kind {
	case kindArray:
		list := make([]any, n.n)
		for i := range list {
			n.items = append(n.items, parseNode(s))
			list[i] = n.items[i].asJSON
		}
		n.asJSON = list
	case kindMap:
		for range n.n {
			n.keys = append(n.keys, parseNode(s))
			n.items = append(n.items, parseNode(s))
		}
		n.showMap()
	default:
		n.asJSON = showScalar(n.token)
	}
	n.raw = start[:len(start)-len(s.rest)]
	return n
}

// showMap gives each key a unique label. Where several keys have the same text, a string key keeps it,
// and the others are numbered: "1" and "1 (2)".
func (n *node) showMap() {
	object, repeats := make(map[string]any, len(n.keys)), map[string]int{}
	n.labels = make([]string, len(n.keys))
	for _, stringKeys := range []bool{true, false} {
		for i, key := range n.keys {
			if (key.kind == kindString) != stringKeys {
				continue
			}
			text := key.keyText()
			label := text
			for _, taken := object[label]; taken; _, taken = object[label] {
				repeats[text]++
				label = fmt.Sprintf("%s (%d)", text, repeats[text]+1)
			}
			n.labels[i], object[label] = label, n.items[i].asJSON
		}
	}
	n.asJSON = object
}

func (n *node) isUUID() bool { return n.kind == kindBytes && len(n.data) == len(uuid.UUID{}) }

func (n *node) keyText() string {
	if n.isUUID() {
		return uuid.UUID(n.data).String()
	}
	if text, ok := n.asJSON.(string); ok {
		return text
	}
	// Each map nested in a key doubles the escaping, so a deeply nested key is shown in base64.
	if text := jsonText(n.asJSON); len(text) <= 32*len(n.raw) {
		return string(text)
	}
	return base64.StdEncoding.EncodeToString(n.raw)
}

func showScalar(t token) any {
	switch t.kind {
	case kindBool:
		return t.n == 1
	case kindUint:
		return json.Number(strconv.FormatUint(t.n, 10))
	case kindInt:
		return json.Number(strconv.FormatInt(int64(t.n), 10))
	case kindFloat32, kindFloat64:
		return showFloat(t)
	case kindString:
		return string(bytes.ToValidUTF8(t.data, []byte("\ufffd")))
	case kindBytes:
		return base64.StdEncoding.EncodeToString(t.data)
	case kindExt:
		if at, ok := t.time(); ok {
			return at.Format(time.RFC3339Nano)
		}
		return map[string]any{extTypeName: json.Number(strconv.Itoa(int(t.ext))), extDataName: base64.StdEncoding.EncodeToString(t.data)}
	}
	return nil
}

func showFloat(t token) any {
	switch f := t.float(); {
	case math.IsNaN(f):
		return "NaN"
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	case f == math.Trunc(f) && math.Abs(f) < 1e21: // encoding/json would round the last digits
		return json.Number(strconv.FormatFloat(f, 'f', 0, 64))
	case t.kind == kindFloat32:
		return json.Number(jsonText(float32(f)))
	default:
		return json.Number(jsonText(f))
	}
}
