package tools

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestKubernetesOnPath(t *testing.T) {
	tests := []struct {
		name, server, kubectl string
		want                  bool
	}{
		{name: "any patch of the version is used", server: "v1.34.1", kubectl: "v1.34.9", want: true},
		{name: "a server of another version is not", server: "v1.33.1", kubectl: "v1.34.1"},
		{name: "nor is a kubectl of another version", server: "v1.34.1", kubectl: "v1.3.4"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			dir := t.TempDir()
			for name, says := range map[string]string{
				"etcd": "", "kube-scheduler": "", "kube-controller-manager": "",
				"kube-apiserver": "Kubernetes " + tt.server, "kubectl": "Client Version: " + tt.kubectl,
			} {
				if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\necho "+says+"\n"), 0o755); err != nil {
					t.Fatal(err)
				}
			}
			t.Setenv("PATH", dir) // It has no micromamba, so an install fails.
			t.Setenv("XDG_CACHE_HOME", t.TempDir())

			got, err := Kubernetes(Newest)
			if tt.want && (err != nil || got.Dir != dir) {
				t.Errorf("Kubernetes() = %v, %v; want the programs in %s", got, err, dir)
			}
			if !tt.want && (err == nil || !strings.Contains(err.Error(), "micromamba")) {
				t.Errorf("Kubernetes() = %v, %v; want an error that names micromamba", got, err)
			}
		})
	}
}
