package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"go.yaml.in/yaml/v3"

	"example.com/why-pending/explain"
)

// writeJSON writes an answer as JSON, on one line if indent is empty.
func writeJSON(w io.Writer, a *explain.Answer, indent string) error {
	to := escaper{w, func(r rune) string {
		var spelt strings.Builder
		for _, unit := range utf16.Encode([]rune{r}) {
			fmt.Fprintf(&spelt, `\u%04x`, unit)
		}
		return spelt.String()
	}}
	// Unlike encoding/json, this encoder writes as it goes. A survey of 5,000 nodes is 14 MB.
	options := []jsontext.Options{jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false)}
	if indent != "" {
		options = append(options, jsontext.WithIndent(indent))
	}
	return jsonv2.MarshalEncode(jsontext.NewEncoder(to, options...), a)
}

// An escaper spells out the unsafe characters that an encoder lets through. Each write must hold whole characters,
// and they may occur only between double quotes.
type escaper struct {
	to    io.Writer
	spell func(rune) string
}

func (e escaper) Write(document []byte) (int, error) {
	for rest := document; ; {
		i := bytes.IndexFunc(rest, func(r rune) bool { return r != '\n' && unsafe(r) })
		if i < 0 {
			_, err := e.to.Write(rest)
			return len(document), err
		}
		r, size := utf8.DecodeRune(rest[i:])
		if _, err := fmt.Fprintf(e.to, "%s%s", rest[:i], e.spell(r)); err != nil {
			return 0, err
		}
		rest = rest[i+size:]
	}
}

// writeYAML writes the JSON document as YAML, with its fields in the same order.
func writeYAML(w io.Writer, a *explain.Answer) error {
	data, err := json.Marshal(a)
	if err != nil {
		return err
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	root, err := yamlNode(dec)
	if err != nil {
		return err
	}
	var out bytes.Buffer
	enc := yaml.NewEncoder(&out)
	enc.SetIndent(2)
	enc.CompactSeqIndent()
	if err := enc.Encode(root); err != nil {
		return err
	}
	_, err = escaper{w, func(r rune) string { return fmt.Sprintf(`\U%08x`, r) }}.Write(out.Bytes())
	return err
}

// ambiguous matches the strings that YAML 1.1, which Kubernetes' tools read, may take for a boolean, a number or a time.
var ambiguous = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|[^a-z]\S*)$`)

// yamlNode reads the next JSON value.
func yamlNode(dec *json.Decoder) (*yaml.Node, error) {
	token, err := dec.Token()
	if err != nil {
		return nil, err
	}
	switch t := token.(type) {
	case string:
		node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: t}
		if strings.ContainsFunc(t, unsafe) || ambiguous.MatchString(t) {
			node.Style = yaml.DoubleQuotedStyle
		}
		return node, nil
	case json.Delim:
		node := &yaml.Node{Kind: yaml.SequenceNode}
		if t == '{' {
			node.Kind = yaml.MappingNode
		}
		for dec.More() {
			child, err := yamlNode(dec)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err := dec.Token()
		return node, err
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}, nil
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(token)}, nil
}
