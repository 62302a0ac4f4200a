package admit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"example.com/why-pending/internal/snapshot"
)

// Inherit gives a modelled pod what webhooks must have added to a real one: sidecars, tolerations, selectors, gates.
// sample is the real pod, and model is what Pod makes of the template that sample came from.
func Inherit(pod, model, sample *snapshot.Pod) *snapshot.Pod {
	out, actual := pod.Object().DeepCopy(), sample.Object().DeepCopy()
	to, expected := &out.Spec, &model.Spec.PodSpec

	to.Containers = inheritContainers(to.Containers, expected.Containers, actual.Spec.Containers)
	to.InitContainers = inheritContainers(to.InitContainers, expected.InitContainers, actual.Spec.InitContainers)
	for _, t := range actual.Spec.Tolerations {
		if !hasToleration(expected, t) {
			addToleration(to, t)
		}
	}
	to.NodeSelector = merged(to.NodeSelector, without(actual.Spec.NodeSelector, expected.NodeSelector))
	out.Labels = merged(out.Labels, without(actual.Labels, model.Labels))
	for _, gate := range actual.Spec.SchedulingGates {
		if !slices.Contains(expected.SchedulingGates, gate) {
			to.SchedulingGates = append(to.SchedulingGates, gate)
		}
	}
	if expected.Affinity == nil && to.Affinity == nil && !sample.Daemon() {
		to.Affinity = actual.Spec.Affinity
	}
	if expected.TopologySpreadConstraints == nil && to.TopologySpreadConstraints == nil {
		to.TopologySpreadConstraints = actual.Spec.TopologySpreadConstraints
	}
	if actual.Spec.SchedulerName != "" && actual.Spec.SchedulerName != expected.SchedulerName {
		to.SchedulerName = actual.Spec.SchedulerName
	}
	if to.PriorityClassName == expected.PriorityClassName {
		to.Priority = actual.Spec.Priority
	}
	if to.Overhead == nil && expected.Overhead == nil {
		to.Overhead = actual.Spec.Overhead
	}
	return snapshot.NewPod(out)
}

// inheritContainers adds the containers that were injected, and takes the real resources of those that the edit left alone.
func inheritContainers(edited, expected, actual []corev1.Container) []corev1.Container {
	for _, c := range actual {
		named := func(other corev1.Container) bool { return other.Name == c.Name }
		was, is := slices.IndexFunc(expected, named), slices.IndexFunc(edited, named)
		switch {
		case was < 0 && is < 0:
			edited = append(edited, c)
		case was >= 0 && is >= 0 && equality.Semantic.DeepEqual(expected[was].Resources, edited[is].Resources):
			edited[is].Resources = c.Resources
		}
	}
	return edited
}

// without returns the entries of all whose keys known lacks.
func without(all, known map[string]string) map[string]string {
	rest := map[string]string{}
	for k, v := range all {
		if _, ok := known[k]; !ok {
			rest[k] = v
		}
	}
	return rest
}
