package snapshot

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// autoscalerFlags are the beginnings of the flags of Cluster Autoscaler and Karpenter that change their decisions.
var autoscalerFlags = []string{
	"scale-down-", "scale-up-", "skip-nodes-", "ignore-", "max-", "min-replica-count", "blocking-system-pod-", "balance-similar-node-groups",
	"expander", "expendable-pods-priority-cutoff", "new-pod-scale-up-delay", "cores-total", "memory-total", "gpu-total", "ok-total-unready-count",
	"enforce-node-group-min-size", "scan-interval", "startup-taint", "status-taint", "nodes", "node-group-auto-discovery", "cloud-provider",
	"namespace", "status-config-map-name", "write-status-configmap", "enable-dynamic-resource-allocation", "cluster-name",
	"initial-node-group-backoff-duration", "unremovable-node-recheck-timeout",
	"feature-gates", "preference-policy", "min-values-policy", "vm-memory-overhead-percent", "reserved-enis",
}

// karpenterEnv are the variables that change Karpenter's decisions.
var karpenterEnv = []string{
	"FEATURE_GATES", "PREFERENCE_POLICY", "MIN_VALUES_POLICY", "VM_MEMORY_OVERHEAD_PERCENT", "RESERVED_ENIS", "CLUSTER_NAME", "IGNORE_DRA_REQUESTS",
}

// IsClusterAutoscaler reports whether the container runs Cluster Autoscaler.
func IsClusterAutoscaler(c *corev1.Container) bool {
	return strings.Contains(imageName(c.Image), "cluster-autoscaler") || strings.HasSuffix(c.Name, "cluster-autoscaler")
}

// IsKarpenter reports whether the container runs Karpenter's controller.
func IsKarpenter(c *corev1.Container) bool {
	return strings.Contains(c.Image, "karpenter/controller") || strings.Contains(imageName(c.Image), "karpenter") || c.Name == "karpenter"
}

func imageName(image string) string { return image[strings.LastIndexByte(image, '/')+1:] }

// keepAutoscalerSettings copies an autoscaler's known settings, and nothing else of a command or an environment.
// Each stays at its index, with "" for every other word, so that a JSON patch can address it.
func keepAutoscalerSettings(from, to *corev1.Container) {
	if len(from.Command)+len(from.Args)+len(from.Env) == 0 || !IsClusterAutoscaler(from) && !IsKarpenter(from) {
		return
	}
	to.Command, to.Args = knownFlags(from.Command), knownFlags(from.Args)
	for _, e := range from.Env {
		if slices.Contains(karpenterEnv, e.Name) && e.ValueFrom == nil {
			to.Env = append(to.Env, e)
		}
	}
}

func knownFlags(words []string) []string {
	var kept []string
	wantsValue := false
	for _, word := range words {
		name, isFlag := strings.CutPrefix(word, "-")
		name = strings.TrimPrefix(name, "-")
		known := isFlag && slices.ContainsFunc(autoscalerFlags, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		isValue := wantsValue && !strings.HasPrefix(word, "--")
		if !known && !isValue {
			word = ""
		}
		kept = append(kept, word)
		wantsValue = known && !strings.Contains(name, "=")
	}
	return kept
}
