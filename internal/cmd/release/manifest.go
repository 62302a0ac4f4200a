package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// A manifest is krew's Plugin, as far as ours use it.
type manifest struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Spec struct {
		Version          string     `json:"version"`
		ShortDescription string     `json:"shortDescription"`
		Description      string     `json:"description"`
		Caveats          string     `json:"caveats"`
		Platforms        []platform `json:"platforms"`
	} `json:"spec"`
}

type platform struct {
	Selector metav1.LabelSelector `json:"selector"`
	URI      string               `json:"uri"`
	SHA256   string               `json:"sha256"`
	Bin      string               `json:"bin"`
}

// writeManifest completes a manifest for the archives in dist, and leaves out the platforms that were not built.
// It goes to dist/plugins, which is how a krew index is laid out.
func writeManifest(source, dist, version, base string) error {
	data, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	var m manifest
	if err := yaml.UnmarshalStrict(data, &m); err != nil {
		return err
	}
	var built []platform
	for _, p := range m.Spec.Platforms {
		archive, err := os.ReadFile(filepath.Join(dist, p.URI))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		p.SHA256 = fmt.Sprintf("%x", sha256.Sum256(archive))
		if base != "" {
			p.URI = strings.TrimSuffix(base, "/") + "/" + p.URI
		}
		built = append(built, p)
	}
	if len(built) == 0 {
		return fmt.Errorf("none of its archives is in %s", dist)
	}
	m.Spec.Version, m.Spec.Platforms = version, built
	if data, err = yaml.Marshal(m); err != nil {
		return err
	}
	plugins := filepath.Join(dist, "plugins")
	if err := os.MkdirAll(plugins, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(plugins, m.Metadata.Name+".yaml"), data, 0o644)
}
