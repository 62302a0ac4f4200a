package bigcluster

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/e2e/internal/lab"
)

const (
	scanInterval = 10 * time.Second
	lastScan     = 5 * time.Second // ago
)

func (g *generator) autoscalerStatus() *corev1.ConfigMap {
	var groups strings.Builder
	adding := 0
	for _, p := range g.pools {
		adding += p.adding
		limits := fmt.Sprintf("    cloudProviderTarget: %d\n    minSize: 1\n    maxSize: %d\n", len(p.nodes)+p.adding, p.maximum())
		fmt.Fprintf(&groups, "- name: %s\n%s", scaleSet(p.name), g.groupStatus(len(p.nodes), p.adding, limits))
	}
	updated := g.ago(lastScan).Add(104729 * time.Microsecond).String()
	meta := g.meta(metav1.NamespaceSystem, "cluster-autoscaler-status", 90*day, nil)
	meta.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/last-updated": updated}
	return &corev1.ConfigMap{TypeMeta: core("ConfigMap"), ObjectMeta: meta, Data: map[string]string{
		"status": fmt.Sprintf("time: %s\nautoscalerStatus: Running\nclusterWide:\n%snodeGroups:\n%s", updated, g.groupStatus(len(g.nodes), adding, ""), &groups),
	}}
}

func (g *generator) groupStatus(ready, adding int, limits string) string {
	section := func(name, status string, since time.Duration) string {
		return fmt.Sprintf("  %s:\n    status: %s\n    lastProbeTime: %q\n    lastTransitionTime: %q\n",
			name, status, g.ago(lastScan).Format(time.RFC3339), g.ago(since).Format(time.RFC3339))
	}
	counts := fmt.Sprintf(`    nodeCounts:
      registered:
        total: %[1]d
        ready: %[1]d
        notStarted: 0
      longUnregistered: 0
      unregistered: %[2]d
`, ready, adding)
	scaleUp := section("scaleUp", "NoActivity", time.Hour)
	if adding > 0 {
		scaleUp = section("scaleUp", "InProgress", 30*time.Second)
	}
	return section("health", "Healthy", time.Hour) + counts + limits + scaleUp + section("scaleDown", "NoCandidates", time.Hour)
}

// WriteLog writes a Cluster Autoscaler log of at least that many bytes, in
// whole loops, the last of them just before Now. Each loop gives every node's
// utilization, and so changes no answer.
func (c *Cluster) WriteLog(w io.Writer, atLeast int64) error {
	g := newGenerator(c.options, func(lab.Object) bool { return true })
	g.generate()
	var loop bytes.Buffer
	g.logLoop(&loop, g.Now)
	length := int64(loop.Len())
	for left := (atLeast + length - 1) / length; left > 0; left-- {
		loop.Reset()
		g.logLoop(&loop, g.Now.Add(-lastScan-time.Duration(left-1)*scanInterval))
		if _, err := loop.WriteTo(w); err != nil {
			return err
		}
	}
	return nil
}

func (g *generator) logLoop(log *bytes.Buffer, at time.Time) {
	line := func(source, format string, args ...any) {
		at = at.Add(20 * time.Microsecond)
		fmt.Fprintf(log, "I%s       1 %s] %s\n", at.Format("0102 15:04:05.000000"), source, fmt.Sprintf(format, args...))
	}
	line("static_autoscaler.go:270", "Starting main loop")
	line("static_autoscaler.go:559", "Calculating unneeded nodes")
	for _, n := range g.nodes {
		if resource, percent := n.utilization(); percent < 50 {
			line("klogx.go:87", "Node %s - %s requested is %.6g%% of allocatable", n.name, resource, percent)
		} else {
			line("eligibility.go:163", "Node %s unremovable: %s requested (%.6g%% of allocatable) is above the scale-down utilization threshold", n.name, resource, percent)
		}
	}
}

// utilization returns the resource of which the largest share is requested.
func (n *node) utilization() (corev1.ResourceName, float64) {
	all := n.pool.machine.allocatable
	cpu := 100 - 100*float64(n.free.cpu)/float64(all.cpu)
	memory := 100 - 100*float64(n.free.memory)/float64(all.memory)
	if cpu > memory {
		return corev1.ResourceCPU, cpu
	}
	return corev1.ResourceMemory, memory
}
