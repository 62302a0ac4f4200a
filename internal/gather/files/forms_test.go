package files_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml/kyaml"

	"example.com/why-pending/internal/gather/files"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/testcluster"
)

func utf16(text string, order unicode.Endianness, mark unicode.BOMPolicy) string {
	return must(unicode.UTF16(order, mark).NewEncoder().String(text))
}

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

// withNewEvents returns the objects with their events as events.k8s.io serves them.
func withNewEvents(all objects) objects {
	renamed := map[string]string{
		"involvedObject": "regarding", "message": "note", "source": "deprecatedSource", "count": "deprecatedCount",
		"firstTimestamp": "deprecatedFirstTimestamp", "lastTimestamp": "deprecatedLastTimestamp", "reportingComponent": "reportingController",
	}
	var out objects
	for _, o := range all {
		if o = o.DeepCopy(); o.GetKind() == "Event" {
			o.SetAPIVersion("events.k8s.io/v1")
			for from, to := range renamed {
				o.Object[to] = o.Object[from]
				delete(o.Object, from)
			}
		}
		out = append(out, o)
	}
	return out
}

func withUnknowns(all objects) objects {
	out := objects{
		{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": map[string]any{"name": "w"}, "items": []any{"a"}}},
		{Object: map[string]any{"apiVersion": "longhorn.io/v1beta2", "kind": "Node", "metadata": map[string]any{"name": "n"}, "spec": "text"}},
	}
	for _, o := range all {
		o = o.DeepCopy()
		_ = unstructured.SetNestedField(o.Object, "x", "spec", "fieldOfTheFuture")
		out = append(out, o)
	}
	return out
}

func unrelated(tree map[string]string) map[string]string {
	maps.Copy(tree, map[string]string{
		"README.md": "# Incident\n\n0/3 nodes are available: 3 Insufficient cpu.\n", "shot.png": "\x89PNG\r\n\x1a\n\x00\x00", "empty.yaml": "",
		"package.json": `{"name": "tool", "items": [1]}`, "values.yaml": "replicas: 3\nimage:\n  tag: v1\n", ".DS_Store": "\x00\x00\x00\x01Bud1",
		"manifests/pod.yaml": podYAML, "app.log": "2026-06-01 12:00:00 INFO started\n",
	})
	return tree
}

func filePerKind(all objects) map[string]string {
	tree := map[string]string{}
	for kind, some := range all.byKind() {
		tree["dump/"+kind+".txt"] = asYAML(some.list())
	}
	return tree
}

func mustGather(all objects) map[string]string {
	tree := map[string]string{"timestamp": "2026-06-01 12:00:00 +0000 UTC\n"}
	for _, o := range all {
		dir := "cluster-scoped-resources"
		if o.GetNamespace() != "" {
			dir = "namespaces/" + o.GetNamespace()
		}
		tree[fmt.Sprintf("must-gather/image/%s/core/%s/%s.yaml", dir, o.GetKind(), o.GetName())] = "---\n" + asYAML(o)
	}
	tree["must-gather/image/namespaces/shop/pods/web/app/app/logs/current.log"] = podJSON + "\n"
	return tree
}

func TestEveryFormGivesTheSameSnapshot(t *testing.T) {
	for _, name := range []string{"karp-up-batch-pool-taint", "ca-up-eks-disk-in-zone-without-group"} {
		all := objectsOf(t, name)
		reversed := slices.Clone(all)
		slices.Reverse(reversed)
		yamlList, jsonList, half := asYAML(all.list()), asJSON(all.list()), len(all)/2
		streams := map[string]string{
			"a YAML List":                    yamlList,
			"a JSON List":                    jsonList,
			"a JSON List on one line":        strings.TrimSpace(asJSONLine(all.list())),
			"a List of Lists":                asJSON(map[string]any{"kind": "List", "items": []any{all[:half].list(), all[half:].list()}}),
			"a JSON array":                   asJSON(all),
			"a YAML sequence":                asYAML(all),
			"KYAML":                          string(must((&kyaml.Encoder{}).Marshal(all.list()))),
			"typed lists in JSON":            all.typedLists(asJSON, ""),
			"typed lists in YAML":            all.typedLists(asYAML, "---\n"),
			"YAML documents":                 "---\n" + all.each(asYAML, "---\n# next\n") + "...\n",
			"YAML joined without separators": asYAML(all[:half].list()) + asYAML(all[half:].list()),
			"JSON documents":                 all.each(asJSON, ""),
			"JSON and YAML":                  asJSON(all[:half].list()) + asYAML(all[half:].list()),
			"reversed":                       asYAML(reversed.list()),
			"duplicates":                     jsonList + jsonList,
			"events.k8s.io":                  asJSON(withNewEvents(all).list()),
			"both event APIs":                asJSON(slices.Concat(all, withNewEvents(all).ofKind("Event")).list()),
			"unknown kinds and fields":       asYAML(withUnknowns(all).list()),
			"gzip":                           gzipped(yamlList),
			"gzip files joined":              gzipped(asJSON(all[:half].list())) + gzipped(asJSON(all[half:].list())),
			"YAML from a web page":           strings.ReplaceAll(yamlList, " ", "\u00a0"),
			"YAML with CRLF":                 crlf(yamlList),
			"YAML with CR alone":             strings.ReplaceAll(yamlList, "\n", "\r"),
			"JSON with CRLF and a BOM":       "\ufeff" + crlf(jsonList),
			"UTF-16 from PowerShell":         utf16(crlf(yamlList), unicode.LittleEndian, unicode.UseBOM),
			"UTF-16, big-endian":             utf16(jsonList, unicode.BigEndian, unicode.UseBOM),
			"UTF-16 with no mark, gzipped":   gzipped(utf16(jsonList, unicode.LittleEndian, unicode.IgnoreBOM)),
			"a prompt around YAML":           "me@host:~$ kubectl get all -A -o yaml\n" + yamlList + "me@host:~$ ",
			"a bracket prompt around JSON":   "[me@host ~]$ kubectl get all -A -o json\n" + jsonList + "[me@host ~]$ \n",
			"a warning above YAML":           "Warning: v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice\n" + yamlList,
			"a klog line above JSON":         "E0101 10:00:00.000000   1 memcache.go:287] couldn't get resource list for metrics.k8s.io/v1beta1\n" + jsonList,
			"a code fence":                   "Here it is:\n\n```yaml\n" + yamlList + "```\nThanks!\n",
			"a tar.gz with unrelated files":  gzipped(tarred(unrelated(filePerKind(all)))),
			"must-gather as a tar":           tarred(mustGather(all)),
		}
		inputs := map[string][]files.Input{
			"a folder with unrelated files": {folder(t, unrelated(filePerKind(all)))},
			"several files":                 {stream(asYAML(all[:half].list())), stream(asJSON(all[half:].list()))},
			"a pipe that trickles":          {{Name: "pipe", Reader: iotest.OneByteReader(strings.NewReader(jsonList))}},
		}
		for form, text := range streams {
			inputs[form] = []files.Input{stream(text)}
		}
		want := contents(read(t, stream(all.each(asJSONLine, ""))).Snapshot())
		for form, in := range inputs {
			t.Run(name+"/"+form, func(t *testing.T) {
				if diff := cmp.Diff(want, contents(read(t, in...).Snapshot())); diff != "" {
					t.Errorf("snapshot (-JSON Lines +got):\n%.2000s", diff)
				}
			})
		}
	}
}

func TestWithoutAsides(t *testing.T) {
	const result = "- name: a\n  note: >\n    costs 5%\n  price: 5$\n"
	for _, around := range []string{"```yaml\n", "WARNING: The behavior of this command has been altered\n", "me@host:~$ az aks show -n a\n", "PS C:\\a b> aws eks\n", "[me@host ~]$ \r\n"} {
		if got := string(files.WithoutAsides([]byte(around + result + around))); got != "\n"+result+"\n" {
			t.Errorf("with %q: %q", around, got)
		}
	}
}

func TestEveryCaseIsAWholeCluster(t *testing.T) {
	for _, q := range testcluster.Questions(t, "*") {
		saved := read(t, files.Input{Name: q.Cluster})
		s := saved.Snapshot()
		if !s.KnowsAll(snapshot.KindPod) || !s.KnowsAll(snapshot.KindNode) || !s.KnowsAll(snapshot.KindBudget) || len(saved.Warnings) > 0 {
			t.Errorf("%s: coverage %v, warnings %q", q.Name, s.Coverages(), saved.Warnings)
		}
		if s.Now.After(q.At) {
			t.Errorf("%s: the newest timestamp is %v, after the case was saved at %v", q.Name, s.Now, q.At)
		}
	}
}

// clusterInfo returns the files of kubectl cluster-info dump --all-namespaces, in its order.
func clusterInfo(all objects) (names, texts []string) {
	names, texts = append(names, "nodes.json"), append(texts, asJSON(all.ofKind("Node").typedList("v1", "Node")))
	for _, namespace := range all.ofKind("Namespace") {
		for _, t := range [][2]string{{"v1", "Event"}, {"apps/v1", "DaemonSet"}, {"apps/v1", "Deployment"}, {"apps/v1", "ReplicaSet"}, {"v1", "Pod"}} {
			names = append(names, namespace.GetName()+"/"+strings.ToLower(t[1])+"s.json")
			texts = append(texts, asJSON(all.in(namespace.GetName()).ofKind(t[1]).typedList(t[0], t[1])))
		}
	}
	section := func(pod, log string) {
		names = append(names, pod+"/logs.txt")
		texts = append(texts, fmt.Sprintf("==== START logs for container main of pod %s ====\n%s==== END logs for container main of pod %[1]s ====\n", pod, log))
	}
	section("kube-system/cluster-autoscaler-1", klogLine)
	section("shop/web", podJSON+"\n{\n"+podYAML+strings.Replace(klogLine, "workers", "other", 1)+"no line feed")
	return names, texts
}

func TestClusterInfoDump(t *testing.T) {
	all := objectsOf(t, "ca-up-aks-batch-pool")
	names, texts := clusterInfo(all)
	tree := map[string]string{}
	for i, name := range names {
		tree[name] = texts[i]
	}
	want := refs(read(t, stream(asJSON(all.ofKind("Node", "Event", "DaemonSet", "Deployment", "ReplicaSet", "Pod").list()))).Snapshot())
	for form, in := range map[string]files.Input{"stream": stream(strings.Join(texts, "")), "folder": folder(t, tree), "archive": stream(tarred(tree))} {
		t.Run(form, func(t *testing.T) {
			s := read(t, in).Snapshot()
			if diff := cmp.Diff(want, refs(s)); diff != "" {
				t.Errorf("objects (-want +got):\n%s", diff)
			}
			if log := s.LogEntries(); len(log) != 1 || log[0].Pool != "workers" {
				t.Errorf("log = %+v, want only the autoscaler's line", log)
			}
			if !s.KnowsAll(snapshot.KindPod) || !s.KnowsAll(snapshot.KindNode) || s.KnowsAll(snapshot.KindBudget) || s.KnowsAll(snapshot.KindVolumeClaim) {
				t.Errorf("coverage = %v, want pods and nodes, and not the kinds that the command leaves out", s.Coverages())
			}
		})
	}
}

func TestSupportBundle(t *testing.T) {
	all := objectsOf(t, "ca-up-aks-batch-pool")
	const root = "support-bundle/cluster-resources/"
	bare := func(some objects) string { return asJSON(some.typedList("", "").(map[string]any)["items"]) }
	tree := map[string]string{
		"support-bundle/version.yaml": "apiVersion: troubleshoot.sh/v1beta2\nkind: SupportBundle\nspec:\n  versionNumber: 0.1\n",
		root + "namespaces.json":      asJSON(all.ofKind("Namespace").typedList("v1", "Namespace")),
		root + "nodes.json":           bare(all.ofKind("Node")),
		root + "pvcs-errors.json":     `["persistentvolumeclaims is forbidden"]`,
		root + "resources.json":       `[{"kind": "APIResourceList", "groupVersion": "v1", "resources": [{"name": "pods", "kind": "Pod"}]}]`,
		root + "pods/logs/kube-system/cluster-autoscaler-1/main.log": klogLine,
	}
	for _, namespace := range all.ofKind("Namespace") {
		tree[root+"pods/"+namespace.GetName()+".json"] = bare(all.in(namespace.GetName()).ofKind("Pod"))
	}
	s := read(t, stream(gzipped(tarred(tree)))).Snapshot()
	if diff := cmp.Diff(refs(read(t, stream(asJSON(all.ofKind("Namespace", "Node", "Pod").list()))).Snapshot()), refs(s)); diff != "" {
		t.Errorf("objects (-want +got):\n%s", diff)
	}
	if !s.KnowsAll(snapshot.KindPod) || s.KnowsAll(snapshot.KindVolumeClaim) || s.KnowsAll(snapshot.KindCSINode) || len(s.LogEntries()) != 1 {
		t.Errorf("coverage = %v, log = %v", s.Coverages(), s.Log)
	}
}

func TestAbsentOrNotRead(t *testing.T) {
	all := objectsOf(t, "ca-up-aks-batch-pool")
	kinds := []snapshot.Kind{snapshot.KindNode, snapshot.KindPod, snapshot.KindBudget, snapshot.KindConfigMap}
	list := func(kinds ...string) string { return asYAML(all.ofKind(kinds...).list()) }
	tests := []struct {
		name, text string
		want       []snapshot.Kind
	}{
		{"a dump has none of a kind that it lacks, but for ConfigMaps", list("Namespace", "Node", "Pod"), kinds[:3]},
		{"without Namespaces a lacking kind was not read", list("Node", "Pod"), kinds[:2]},
		{"one namespace's pods are not all pods", list("Node") + asYAML(all.in("kube-system").ofKind("Pod").list()), kinds[:1]},
		{"one node is not all nodes", asYAML(all.ofKind("Node")[0]) + list("Pod"), kinds[1:2]},
		{"a chart that creates its namespace is no dump", "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: shop\n---\n" + podYAML, nil},
		{"an empty typed list says that there are none", list("Node", "Pod") + asJSON(objects{}.typedList("policy/v1", "PodDisruptionBudget")), kinds[:3]},
		{
			"a kind that kubectl was refused was not read",
			list("Namespace", "Node", "Pod") + `Error from server (Forbidden): User "me" cannot list resource "poddisruptionbudgets" in API group "policy"`,
			kinds[:2],
		},
		{"a first page is not the list", list("Namespace", "Node") + `{"kind":"PodList","metadata":{"continue":"x"},"items":[` + podJSON + `]}`, []snapshot.Kind{kinds[0], kinds[2]}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			s := read(t, stream(tt.text)).Snapshot()
			got := slices.DeleteFunc(slices.Clone(kinds), func(k snapshot.Kind) bool { return !s.KnowsAll(k) })
			if !slices.Equal(tt.want, got) {
				t.Errorf("known in full: %v, want %v", got, tt.want)
			}
		})
	}
}

func TestABrokenFileInAFolderLeavesItsKindUnread(t *testing.T) {
	tree := filePerKind(objectsOf(t, "ca-up-aks-batch-pool"))
	tree["dump/Pod.txt"] = tree["dump/Pod.txt"][:len(tree["dump/Pod.txt"])/2]
	saved := read(t, folder(t, tree))
	if s := saved.Snapshot(); s.KnowsAll(snapshot.KindPod) || !s.KnowsAll(snapshot.KindNode) {
		t.Errorf("coverage = %v, want nodes and not pods", s.Coverages())
	}
	if len(saved.Warnings) != 1 || !strings.Contains(saved.Warnings[0], "Pod.txt") {
		t.Errorf("warnings = %q, want one that names the file", saved.Warnings)
	}
}

func TestTheNewerOfTwoCopiesStays(t *testing.T) {
	copyOf := func(version int, phase string) string {
		return fmt.Sprintf(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web","resourceVersion":"%d"},"status":{"phase":%q}}`+"\n", version, phase)
	}
	for _, text := range []string{copyOf(9, "Pending") + copyOf(10, "Running"), copyOf(10, "Running") + copyOf(9, "Pending")} {
		if p := read(t, stream(text)).Snapshot().Pod("default", "web"); p.Pending() {
			t.Errorf("the older copy stayed, of\n%s", text)
		}
	}
}

func TestNow(t *testing.T) {
	created := strings.Replace(podYAML, "metadata:\n", "metadata:\n  creationTimestamp: 2026-06-01T10:00:00Z\n", 1)
	at := time.Date(2026, 7, 1, 0, 0, 0, 0, time.UTC)
	tests := []struct {
		name, text string
		at         time.Time
		want       string
	}{
		{name: "the newest timestamp", text: created, want: "2026-06-01T10:00:00Z"},
		{name: "that of a log too", text: created + "2026-06-01T11:59:00Z " + klogLine, want: "2026-06-01T11:59:00Z"},
		{name: "the time that was given", text: created, at: at, want: "2026-07-01T00:00:00Z"},
	}
	for _, tt := range tests {
		if got := must(files.Read(t.Context(), []files.Input{stream(tt.text)}, tt.at)).Context.Now.Format(time.RFC3339); got != tt.want {
			t.Errorf("%s: now = %s, want %s", tt.name, got, tt.want)
		}
	}
}
