package bigcluster

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"sigs.k8s.io/yaml"

	"example.com/why-pending/e2e/internal/lab"
)

// Format is a way to save a cluster.
type Format string

// The two Lists are laid out as kubectl prints them, with kind after items.
const (
	JSONList  Format = "json"
	JSONLines Format = "jsonl"
	YAMLList  Format = "yaml"
)

type layout struct {
	head, separator, tail string
	encode                func(lab.Object) ([]byte, error)
}

var layouts = map[Format]layout{
	JSONLines: {separator: "\n", tail: "\n", encode: func(o lab.Object) ([]byte, error) { return json.Marshal(o) }},
	JSONList: {
		head:      "{\n    \"apiVersion\": \"v1\",\n    \"items\": [\n        ",
		separator: ",\n        ",
		tail:      "\n    ],\n    \"kind\": \"List\",\n    \"metadata\": {\n        \"resourceVersion\": \"\"\n    }\n}\n",
		encode:    func(o lab.Object) ([]byte, error) { return json.MarshalIndent(o, "        ", "    ") },
	},
	YAMLList: {
		head:      "apiVersion: v1\nitems:\n- ",
		separator: "\n- ",
		tail:      "\nkind: List\nmetadata:\n  resourceVersion: \"\"\n",
		encode: func(o lab.Object) ([]byte, error) {
			text, err := yaml.Marshal(o)
			return bytes.ReplaceAll(bytes.TrimSuffix(text, []byte("\n")), []byte("\n"), []byte("\n  ")), err
		},
	},
}

// Write streams the cluster to w.
func (c *Cluster) Write(w io.Writer, format Format) error {
	layout, ok := layouts[format]
	if !ok {
		return fmt.Errorf("unknown format %q: use %s, %s or %s", format, JSONList, JSONLines, YAMLList)
	}
	out := bufio.NewWriterSize(w, 1<<20) // It keeps the first error, and returns it from every later call.
	before := layout.head
	for object := range c.Objects() {
		text, err := layout.encode(object)
		if err != nil {
			return err
		}
		_, _ = out.WriteString(before)
		if _, err := out.Write(text); err != nil {
			return err
		}
		before = layout.separator
	}
	_, _ = out.WriteString(layout.tail)
	return out.Flush()
}
