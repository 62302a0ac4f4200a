package files

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"

	nodes "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"example.com/why-pending/internal/lazy"
)

var yamlErrorRE = lazy.MustCompile(`(?s)^(?:.*?yaml: )?(?:line (\d+): )?(.*)`)

// yamlToJSON converts as kubectl does. start is the number of text's first line, and any error is placed.
// The result may be valid only until block's next use.
func yamlToJSON(block *blockYAML, text []byte, start int) ([]byte, error) {
	if data, ok := block.toJSON(text); ok {
		return data, nil
	}
	if root := anchored(text); root != nil && expandedSize(root, map[*nodes.Node]int{}) > maxObject {
		return nil, placed{start, overLimit("the YAML with its aliases written out", maxObject>>20, "MiB")}
	}
	data, err := yaml.YAMLToJSON(text)
	if err == nil {
		return data, nil
	}
	m := yamlErrorRE().FindStringSubmatch(err.Error())
	if strings.Contains(m[2], "exceeded max depth") {
		return nil, placed{start, errTooDeep}
	}
	line, _ := strconv.Atoi(m[1]) // the first line goes without a number
	return nil, placed{start + max(line-1, 0), errors.New("the YAML is broken or cut short: " + m[2])}
}

// anchorRE matches every anchor, and some text inside strings.
var anchorRE = lazy.MustCompile(`(?:^|[\s\[{,:?])&[\w-]`)

// anchored parses text if it may have an anchor, and otherwise returns nil.
func anchored(text []byte) *nodes.Node {
	var root nodes.Node
	if bytes.IndexByte(text, '&') < 0 || !anchorRE().Match(text) || nodes.Unmarshal(text, &root) != nil {
		return nil
	}
	return &root
}

func hasAnchor(text []byte) bool {
	var within func(n *nodes.Node) bool
	within = func(n *nodes.Node) bool {
		return n.Anchor != "" || slices.ContainsFunc(n.Content, within)
	}
	root := anchored(text)
	return root != nil && within(root)
}

// expandedSize returns about how many bytes a node has with its aliases written out, or more than maxObject.
// The YAML library bounds the number of nodes that aliases add, and not their size.
func expandedSize(n *nodes.Node, known map[*nodes.Node]int) int {
	if n.Alias != nil {
		n = n.Alias
	}
	if size, ok := known[n]; ok {
		return size
	}
	if n.Anchor != "" {
		known[n] = maxObject + 1 // what it comes to if it contains itself
	}
	size := len(n.Value) + 2
	for _, child := range n.Content {
		size = min(size+expandedSize(child, known), maxObject+1)
	}
	if n.Anchor != "" {
		known[n] = size
	}
	return size
}
