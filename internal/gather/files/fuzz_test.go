package files

import (
	"bytes"
	"encoding/json"
	"io"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"
)

func decodeJSON(t *testing.T, data []byte) (value any) {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	if err := dec.Decode(&value); err != nil {
		t.Fatalf("%v in %s", err, data)
	}
	return value
}

// agrees fails the test if a blockYAML converts text and the YAML library differs. It reports whether it was converted.
func agrees(t *testing.T, text []byte) bool {
	got, ok := new(blockYAML).toJSON(text)
	if !ok {
		return false
	}
	want, err := yaml.YAMLToJSON(text)
	if err != nil || !reflect.DeepEqual(decodeJSON(t, want), decodeJSON(t, got)) {
		t.Fatalf("for %q we give %s, and the library %s, %v", text, got, want, err)
	}
	return true
}

func FuzzBlockYAML(f *testing.F) {
	f.Add([]byte("- a: b\n  c:\n  - 1\n  - - x\n  d:\n    .: {}\n    k:{\"a\":1}: []\n  e: |\n    one\n      two\n  f: some\n    more\n  g:\n"))
	for _, scalar := range []string{
		"0", "007", "0x1F", "0b-1", "1e3", "1_0", "100m", "1.5", "1.2.3", "12:30", "2026-06-01", "2026-06-01T12:00:00Z", "99999999999999999999",
		"No", "~", "null", ".inf", "-1", "--flag", "a #b", "a: b", `"a"`, `"a\n"`, "'it''s'", "|-\n  a", "|\n\n  a", ">\n  a", "*a", "&a b", "!!str 1", "<<", "a\n\n  b",
	} {
		f.Add([]byte("a: " + scalar + "\nb:\n- " + scalar + "\n"))
		f.Add([]byte(scalar + ": a\n"))
	}
	f.Fuzz(func(t *testing.T, text []byte) { agrees(t, text) })
}

func TestBlockYAMLTakesMostOfWhatKubectlPrints(t *testing.T) {
	paths, _ := filepath.Glob("../../../fixtures/testdata/cases/*-zone*/cluster.jsonl.gz")
	all, converted := 0, 0
	for _, path := range paths {
		text, err := Text(Input{Name: path})
		if err != nil {
			t.Fatal(err)
		}
		data, _ := io.ReadAll(text)
		text.Close()
		for line := range bytes.Lines(data) {
			printed, _ := yaml.JSONToYAML(line)
			if all++; agrees(t, printed) {
				converted++
			}
		}
	}
	if all == 0 || converted < all*8/10 {
		t.Errorf("converted %d of %d objects", converted, all)
	}
}

// FuzzRead holds that any input gives an error that names it, or a snapshot that survives being saved.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		`{"kind":"PodList","items":[{"metadata":{"name":"a"},"spec":{"containers":[{"resources":{"requests":{"cpu":"1"}}}]}}]}` + "\n[1,{}]",
		"$ kubectl get\napiVersion: v1\nitems:\n- kind: Node\n  metadata: &a\n    name: n\n- metadata: *a\nkind: PodList\n---\n{kind: Job, metadata: {name: j}}\n",
		`{"kind":"SavedCluster","formatVersion":1,"coverage":{"Pod":{"all":true}},"log":{"entries":[{}]},"catalogs":[{}],"items":[]}`,
		"==== START logs for karpenter ====\nI0601 11:59:00.000000 1 a.go:1] Skipping node group a - max size reached\n==== END logs for karpenter ====\n",
		"Name: a\nNamespace: b\nLabels: a=b\nContainers:\n  c:\n    Requests:\n      cpu: 1\nTolerations: a=b:NoSchedule\nEvents:\n  Warning FailedScheduling 1m (x2 over 2d) default-scheduler 0/1 nodes are available: 1 Too\nmany pods.\n",
		"Name: n\nRoles: a\nTaints: a:NoExecute\nNon-terminated Pods: (1 in total)\n  a b 1 (1%) 0 (0%) 1 (1%) 0 (0%) 1d\nAllocated resources:\n  a/b 1 1\n",
		"Name: p\nNamespace:\nAPI Version: karpenter.sh/v1\nKind: NodePool\nSpec:\n  Limits:\n    Cpu: 1\n  Disruption:\n    Budgets:\n      Nodes: 1\nStatus:\n",
		"kubectl -n a describe deploy/b\nSelector: a=b\nStrategyType: Recreate\nPod Template:\n  Labels: a=b\nEvents:\n1m Warning FailedCreate job/a b\ntime: 2026-06-01 1\n",
	} {
		f.Add(seed)
	}
	now := time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = Manifests(Input{Reader: strings.NewReader(text)}, "default")
		saved, err := read(t.Context(), "", []Input{{Name: "input", Reader: strings.NewReader(text)}}, now)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "input: ") {
				t.Fatalf("the error does not name the input: %v", err)
			}
			return
		}
		var file bytes.Buffer
		if err := write(&file, saved.Snapshot(), Question{}); err != nil {
			t.Fatal(err)
		}
		if _, err := read(t.Context(), "", []Input{{Name: "saved", Reader: bytes.NewReader(file.Bytes())}}, now); err != nil {
			t.Fatalf("%v in\n%s", err, &file)
		}
	})
}
