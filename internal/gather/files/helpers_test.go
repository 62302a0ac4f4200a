package files_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"example.com/why-pending/internal/gather/files"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/testcluster"
)

const (
	podYAML  = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\n  namespace: shop\nspec:\n  containers:\n  - name: app\n"
	podJSON  = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web","namespace":"shop"}}`
	klogLine = "I0601 11:59:00.000000       1 orchestrator.go:1] Skipping node group workers - max size reached\n"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func stream(text string) files.Input {
	return files.Input{Name: "input.txt", Reader: strings.NewReader(text)}
}

func read(t testing.TB, inputs ...files.Input) *files.Saved {
	t.Helper()
	saved, err := files.Read(t.Context(), inputs, time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	return saved
}

// contents spells all that a snapshot holds, so that two can be compared.
func contents(s *snapshot.Snapshot) []string {
	lines := []string{string(must(json.Marshal(s.Context))), string(must(json.Marshal(s.Coverages())))}
	for obj := range s.Objects() {
		lines = append(lines, string(must(json.Marshal(snapshot.Wire(obj)))))
	}
	return lines
}

func refs(s *snapshot.Snapshot) []string {
	var all []string
	for obj := range s.Objects() {
		all = append(all, snapshot.RefOf(obj).String())
	}
	slices.Sort(all)
	return all
}

type objects []*unstructured.Unstructured

func objectsOf(t testing.TB, name string) objects {
	text := must(files.Text(files.Input{Name: testcluster.Questions(t, name)[0].Cluster}))
	defer text.Close()
	var all objects
	for line := range bytes.Lines(must(io.ReadAll(text))) {
		obj := &unstructured.Unstructured{}
		if err := obj.UnmarshalJSON(line); err != nil {
			t.Fatal(err)
		}
		all = append(all, obj)
	}
	return all
}

func (all objects) where(keep func(*unstructured.Unstructured) bool) objects {
	return slices.DeleteFunc(slices.Clone(all), func(o *unstructured.Unstructured) bool { return !keep(o) })
}

func (all objects) ofKind(kinds ...string) objects {
	return all.where(func(o *unstructured.Unstructured) bool { return slices.Contains(kinds, o.GetKind()) })
}

func (all objects) in(namespace string) objects {
	return all.where(func(o *unstructured.Unstructured) bool { return o.GetNamespace() == namespace })
}

func (all objects) byKind() map[string]objects {
	kinds := map[string]objects{}
	for _, o := range all {
		kinds[o.GetKind()] = append(kinds[o.GetKind()], o)
	}
	return kinds
}

func (all objects) list() any {
	return map[string]any{"apiVersion": "v1", "kind": "List", "items": all, "metadata": map[string]string{"resourceVersion": ""}}
}

// typedList is what the API server returns: the items name no kind.
func (all objects) typedList(apiVersion, kind string) any {
	items := []any{}
	for _, o := range all {
		item := o.DeepCopy().Object
		delete(item, "kind")
		delete(item, "apiVersion")
		items = append(items, item)
	}
	return map[string]any{"apiVersion": apiVersion, "kind": kind + "List", "items": items}
}

func (all objects) typedLists(encode func(any) string, separator string) string {
	var lists []string
	kinds := all.byKind()
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		lists = append(lists, encode(kinds[kind].typedList(kinds[kind][0].GetAPIVersion(), kind)))
	}
	return strings.Join(lists, separator)
}

func (all objects) each(encode func(any) string, separator string) string {
	var texts []string
	for _, o := range all {
		texts = append(texts, encode(o))
	}
	return strings.Join(texts, separator)
}

func asYAML(v any) string     { return string(must(yaml.Marshal(v))) }
func asJSON(v any) string     { return string(must(json.MarshalIndent(v, "", "    "))) + "\n" }
func asJSONLine(v any) string { return string(must(json.Marshal(v))) + "\n" }

func gzipped(text string) string {
	var out bytes.Buffer
	z := gzip.NewWriter(&out)
	must(io.WriteString(z, text))
	z.Close()
	return out.String()
}

func tarred(tree map[string]string) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(tree)) {
		must(0, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(tree[name])), Mode: 0o600}))
		must(io.WriteString(w, tree[name]))
	}
	w.Close()
	return out.String()
}

func folder(t testing.TB, tree map[string]string) files.Input {
	dir := t.TempDir()
	for name, text := range tree {
		path := filepath.Join(dir, filepath.FromSlash(name))
		must(0, os.MkdirAll(filepath.Dir(path), 0o700))
		must(0, os.WriteFile(path, []byte(text), 0o600))
	}
	return files.Input{Name: dir}
}
