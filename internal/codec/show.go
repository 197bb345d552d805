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

// The names in the object that shows an extension value.
const extTypeName, extDataName = "$ext", "base64"

// node is a MessagePack value, and how it is shown as JSON.
type node struct {
	token
	raw    []byte
	shown  any     // as parseJSON would give it
	items  []*node // of an array, or the values of a map
	keys   []*node // of a map
	labels []string
}

// msgpackToJSON shows any valid MessagePack.
func msgpackToJSON(data []byte) []byte { return jsonText(parseNode(&scanner{data}).shown) }

func jsonText(shown any) []byte {
	text, _ := jsonLine(shown) // it holds only what JSON has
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
			list[i] = n.items[i].shown
		}
		n.shown = list
	case kindMap:
		for range n.n {
			n.keys = append(n.keys, parseNode(s))
			n.items = append(n.items, parseNode(s))
		}
		n.showMap()
	default:
		n.shown = showScalar(n.token)
	}
	n.raw = start[:len(start)-len(s.rest)]
	return n
}

// showMap gives each key a label of its own. Where several look alike, a string
// keeps its text, and the others are numbered: "1" and "1 (2)".
func (n *node) showMap() {
	object, repeats := make(map[string]any, len(n.keys)), map[string]int{}
	n.labels = make([]string, len(n.keys))
	for _, strings := range []bool{true, false} {
		for i, key := range n.keys {
			if (key.kind == kindString) != strings {
				continue
			}
			text := key.keyText()
			label := text
			for _, taken := object[label]; taken; _, taken = object[label] {
				repeats[text]++
				label = fmt.Sprintf("%s (%d)", text, repeats[text]+1)
			}
			n.labels[i], object[label] = label, n.items[i].shown
		}
	}
	n.shown = object
}

func (n *node) isUUID() bool { return n.kind == kindBytes && len(n.data) == len(uuid.UUID{}) }

func (n *node) keyText() string {
	if n.isUUID() {
		return uuid.UUID(n.data).String()
	}
	if text, ok := n.shown.(string); ok {
		return text
	}
	// Each map in the key of a map doubles the escaping, so that must not go on for long.
	if text := jsonText(n.shown); len(text) <= 32*len(n.raw) {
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
