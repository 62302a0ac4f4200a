package signal

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/why-pending/rules"
)

// sampleRows returns the rows of messages.tsv: emitter, reason, message, causes.
func sampleRows(tb testing.TB) [][]string {
	tb.Helper()
	data, err := os.ReadFile("testdata/messages.tsv")
	if err != nil {
		tb.Fatal(err)
	}
	var rows [][]string
	for line := range strings.Lines(string(data)) {
		rows = append(rows, strings.Split(strings.TrimSpace(line), "\t"))
	}
	return rows[1:]
}

func same(t *testing.T, want, got any, opts ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, opts...); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestClassifyUnderstandsEverySample(t *testing.T) {
	programs := map[string]Program{
		"aws": Cloud, "azure": Cloud, "gce": Cloud, "attachdetach-controller": Kubelet, "replicaset-controller": Admission,
	}
	for _, row := range sampleRows(t) {
		program, message, want := Program(row[0]), row[2], strings.Split(row[3], ",")
		if p, ok := programs[row[0]]; ok {
			program = p
		}
		c, ok := Classify(message)
		if !ok || c.Program != program || !slices.Contains(want, string(c.Causes[0])) {
			t.Errorf("%s\ngot %s %v, want %s and first one of %v", message, c.Program, c.Causes, program, want)
		}
		for _, id := range want {
			if !slices.Contains(c.Causes, rules.ID(id)) {
				t.Errorf("%s\ngot %v, which lacks %s", message, c.Causes, id)
			}
		}
	}
}

func TestClassify(t *testing.T) {
	tests := []struct {
		text     string
		question Question
		first    rules.ID
	}{
		{"  Warning  FailedScheduling  4m (x3 over 9m)  default-scheduler  0/3 nodes are available: 3 Too many pods.", WhyPending, rules.TooManyPods},
		{"Normal NotTriggerScaleUp 1m cluster-autoscaler pod didn't trigger scale-up: 2 Insufficient cpu", WhyPending, rules.OversizedRequest},
		{`pod didn't trigger scale-up: 1 exceeded quota: "cluster-wide", resources: cpu`, WhyPending, rules.ClusterLimitReached},
		{"pod didn't trigger scale-up: 2 max cluster cpu, memory limit reached", WhyPending, rules.ClusterLimitReached},
		{"pod didn't trigger scale-up:", WhyPending, rules.Unknown},
		{"pod has unbound immediate PersistentVolumeClaims (repeated 3 times)", WhyPending, rules.PVCUnbound},
		{"no nodes available to schedule pods", WhyPending, rules.NoNodes},
		{`Failed to schedule pod, persistentvolumeclaim "a" not found`, WhyPending, rules.PVCMissing},
		{`admission webhook "w" denied the request: Failed to pull image`, WhyPending, rules.AdmissionDenied},
		{"E0102 10:00:00.000000 1 a.go:1] Failed to scale up: Code=\"SkuNotAvailable\"", WhyPending, rules.SKUNotAvailable},
		{"Cluster is not ready for autoscaling", Either, rules.AutoscalerUnhealthy},
		{`Cannot disrupt Node: pdb "a/b" prevents pod evictions`, WhyNotScaledDown, rules.PDBBlocks},
		{`Not all pods would schedule, a/b => did not tolerate taint (taint=a=b:NoSchedule)`, WhyNotScaledDown, rules.NoPlaceToMove},
		{"not enough pod disruption budget to move a/b", WhyNotScaledDown, rules.PDBBlocks},
		{`messageId: "no.scale.down.node.pod.has.local.storage"`, WhyNotScaledDown, rules.LocalStorage},
		{"failed to delete empty node: AccessDenied: no", WhyNotScaledDown, rules.DeleteFailed},
		{"failed to drain and delete node: Failed to drain node /n, due to following errors: [failed to evict pod a/b within allowed timeout (last error: Cannot evict pod as it would violate the pod's disruption budget.)]", WhyNotScaledDown, rules.PDBBlocks},
		{text: "Successfully assigned a/b to n"},
		{text: `Pulling image "nginx"`},
		{text: `AttachVolume.Attach succeeded for volume "v"`},
		{text: "waiting for first consumer to be created before binding"},
		{text: ""},
	}
	for _, tt := range tests {
		c, ok := Classify(tt.text)
		if ok != (tt.first != "") || (ok && (c.Question != tt.question || c.Causes[0] != tt.first)) {
			t.Errorf("%s\ngot %s %v, want %s %s", tt.text, c.Question, c.Causes, tt.question, tt.first)
		}
	}
}

func TestEveryGroupNameHasAFiller(t *testing.T) {
	for _, p := range slices.Concat(autoscalerPatterns, karpenterPatterns) {
		for _, name := range p.re().SubexpNames() {
			if name != "" && fillers[name] == nil {
				t.Errorf("%s: no filler for %q", p.re(), name)
			}
		}
	}
}

func FuzzMessages(f *testing.F) {
	for _, row := range sampleRows(f) {
		f.Add(row[1], row[2])
	}
	f.Add("", textStatus)
	f.Add("", yamlStatus)
	f.Fuzz(func(t *testing.T, reason, text string) {
		ParseEvent(reason, text)
		ParseKubelet(reason, text)
		_, _ = ParseStatus(text)
		if e, ok := ParseCloudError(text); ok && (e.Gist == "" || strings.Contains(e.Gist, "\n")) {
			t.Errorf("gist %q is not one line", e.Gist)
		}
		c, ok := Classify(text)
		if ok && len(c.For(c.Question)) == 0 && c.Question != WhyNotScaledDown {
			t.Errorf("%v answers nothing of %s", c.Causes, c.Question)
		}
	})
}
