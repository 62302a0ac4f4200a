package machine

import (
	"fmt"

	"sigs.k8s.io/yaml"
)

// FileKind is the kind of a catalog in our own format.
const FileKind = "MachineCatalog"

// File is a catalog that the user supplied. As JSON or YAML it is in our own
// format, whatever it was read from, and Parse reads it back.
type File struct {
	Kind string `json:"kind"`
	// Complete says that the cluster can launch no other type of the clouds listed here.
	Complete bool   `json:"complete,omitempty"`
	Types    []Type `json:"types"`
}

// Parse reads a catalog in any format that --catalog takes.
func Parse(data []byte) (*File, error) {
	var f File
	if err := yaml.UnmarshalStrict(data, &f); err != nil {
		return nil, fmt.Errorf("reading the catalog: %w", err)
	}
	return &f, nil
}
