package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestManifestHasTheArchivesThatWereBuilt(t *testing.T) {
	const source, archive = "../../../plugin.yaml", "why-pending_windows_arm64.zip"
	dist := t.TempDir()
	if err := writeManifest(source, dist, "v1.2.3", ""); err == nil {
		t.Error("wrote a manifest with no archive")
	}
	if err := os.WriteFile(filepath.Join(dist, archive), []byte("abc"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := checkReplaceable(dist); err == nil {
		t.Error("would replace a folder that holds no release")
	}
	for base, uri := range map[string]string{"": archive, "https://tools.example/v1/": "https://tools.example/v1/" + archive} {
		if err := writeManifest(source, dist, "v1.2.3", base); err != nil {
			t.Fatal(err)
		}
		data, err := os.ReadFile(filepath.Join(dist, "plugins", "why-pending.yaml"))
		if err != nil {
			t.Fatal(err)
		}
		var got manifest
		if err := yaml.UnmarshalStrict(data, &got); err != nil {
			t.Fatal(err)
		}
		want := []platform{{
			Selector: metav1.LabelSelector{MatchLabels: map[string]string{"os": "windows", "arch": "arm64"}},
			URI:      uri, Bin: "kubectl-why_pending.exe", SHA256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
		}}
		if diff := cmp.Diff(want, got.Spec.Platforms); diff != "" || got.Spec.Version != "v1.2.3" {
			t.Errorf("version %q, platforms (-want +got):\n%s", got.Spec.Version, diff)
		}
	}
}
