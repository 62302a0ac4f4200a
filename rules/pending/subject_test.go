package pending

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/testcluster"
	"example.com/why-pending/rules"
)

func TestPodsOfOneWorkloadAndCauseShareAReport(t *testing.T) {
	const message = "0/1 nodes are available: 1 Insufficient cpu."
	docs := []string{node("a", "apps", "z1"), filler("a"), deployment("web", 340, asks("cpu: 1")), refused("alone", "", asks("cpu: 1"), message)}
	for i := range 340 {
		docs = append(docs, refused(fmt.Sprintf("web-abc-%03d", i), ownedByWeb, asks("cpu: 1"), message))
	}
	s := testcluster.Load(t, docs...)
	affected := func(namespace, selector string) map[string]int {
		parsed, err := labels.Parse(selector)
		if err != nil {
			t.Fatal(err)
		}
		got := map[string]int{}
		for _, r := range Diagnose(s, Waiting(s, namespace, parsed), Options{}) {
			got[r.Subject.Name] = len(r.Affected)
		}
		return got
	}
	for _, tt := range []struct {
		namespace, selector string
		want                map[string]int
	}{
		{"", "", map[string]int{"alone": 1, "web-abc-000": 340}},
		{"shop", "app=web", map[string]int{"web-abc-000": 340}},
		{"other", "", map[string]int{}},
	} {
		if diff := cmp.Diff(tt.want, affected(tt.namespace, tt.selector)); diff != "" {
			t.Errorf("-n %q -l %q (-want +got):\n%s", tt.namespace, tt.selector, diff)
		}
	}
	r := Diagnose(s, []snapshot.Object{s.Deployments.Get("shop", "web")}, Options{})[0]
	wantText(t, "the fix", r.Fixes[0].Summary, "from 1 to 86 nodes")
}

func TestWorkloadWithNoPendingPod(t *testing.T) {
	tests := []struct {
		name     string
		replicas int
		want     rules.ID
		says     string
	}{
		{"scaled to zero", 0, rules.NotPending, "scaled to zero"},
		{"its controller is silent", 2, rules.Unknown, "0 of 2 pods"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			s := testcluster.Load(t, node("a", "apps", "z1"), deployment("web", tt.replicas, asks("cpu: 1")))
			r := Diagnose(s, []snapshot.Object{s.Deployments.Get("shop", "web")}, Options{})[0]
			if r.Cause.ID != tt.want {
				t.Errorf("cause = %s, want %s", r.Cause.ID, tt.want)
			}
			wantText(t, "summary", r.Cause.Summary, tt.says)
		})
	}
}
