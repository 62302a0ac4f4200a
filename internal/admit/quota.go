package admit

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"

	"example.com/why-pending/internal/snapshot"
)

// An Overrun is one resource of a quota that a pod would exceed.
type Overrun struct {
	// Name is the quota's key, such as requests.cpu, and Resource what it measures, such as cpu.
	Name, Resource   corev1.ResourceName
	Need, Used, Hard int64
}

// Overruns returns what creating the pod would exceed of a quota that covers it, by name.
func Overruns(quota *corev1.ResourceQuota, pod *snapshot.Pod) []Overrun {
	var overruns []Overrun
	for name, hard := range quota.Spec.Hard {
		of, need := Need(name, pod)
		o := Overrun{name, of, need, snapshot.Amount(of, quota.Status.Used[name]), snapshot.Amount(of, hard)}
		if need > 0 && o.Used+need > o.Hard {
			overruns = append(overruns, o)
		}
	}
	slices.SortFunc(overruns, func(a, b Overrun) int { return strings.Compare(string(a.Name), string(b.Name)) })
	return overruns
}

// Need returns how much of one of a quota's keys a pod takes, and the resource that it measures.
func Need(name corev1.ResourceName, pod *snapshot.Pod) (corev1.ResourceName, int64) {
	if name == "count/pods" {
		return corev1.ResourcePods, 1
	}
	if limited, ok := strings.CutPrefix(string(name), "limits."); ok {
		of := corev1.ResourceName(limited)
		return of, snapshot.Amount(of, resource.PodLimits(pod.Object(), resource.PodResourcesOptions{})[of])
	}
	of := corev1.ResourceName(strings.TrimPrefix(string(name), corev1.DefaultResourceRequestsPrefix))
	return of, pod.Requests[of]
}

// Unstated returns the quota's keys for cpu and memory that some container gives no figure for, which the quota refuses.
func Unstated(quota *corev1.ResourceQuota, pod *snapshot.Pod) []corev1.ResourceName {
	var unstated []corev1.ResourceName
	for name := range quota.Spec.Hard {
		of, _ := Need(name, pod)
		if of != corev1.ResourceCPU && of != corev1.ResourceMemory || pod.Spec.Resources != nil {
			continue
		}
		for c := range Containers(&pod.Spec.PodSpec) {
			stated := c.Resources.Requests
			if strings.HasPrefix(string(name), "limits.") {
				stated = c.Resources.Limits
			}
			if _, ok := stated[of]; !ok {
				unstated = append(unstated, name)
				break
			}
		}
	}
	slices.Sort(unstated)
	return unstated
}

// Quotas returns the quotas whose scopes cover a pod.
func Quotas(s *snapshot.Snapshot, pod *snapshot.Pod) []*corev1.ResourceQuota {
	return slices.DeleteFunc(slices.Clone(s.Quotas.In(pod.Namespace)), func(q *corev1.ResourceQuota) bool {
		var scopes []corev1.ScopedResourceSelectorRequirement
		if q.Spec.ScopeSelector != nil {
			scopes = slices.Clone(q.Spec.ScopeSelector.MatchExpressions)
		}
		for _, scope := range q.Spec.Scopes {
			scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists})
		}
		return slices.ContainsFunc(scopes, func(r corev1.ScopedResourceSelectorRequirement) bool { return !inScope(r, pod) })
	})
}

func inScope(r corev1.ScopedResourceSelectorRequirement, pod *snapshot.Pod) bool {
	bestEffort := pod.Requests[corev1.ResourceCPU] == 0 && pod.Requests[corev1.ResourceMemory] == 0
	switch r.ScopeName {
	case corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating:
		return (pod.Spec.ActiveDeadlineSeconds != nil) == (r.ScopeName == corev1.ResourceQuotaScopeTerminating)
	case corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort:
		return bestEffort == (r.ScopeName == corev1.ResourceQuotaScopeBestEffort)
	case corev1.ResourceQuotaScopePriorityClass:
		class := pod.Spec.PriorityClassName
		if r.Operator == corev1.ScopeSelectorOpExists || r.Operator == corev1.ScopeSelectorOpDoesNotExist {
			return (class != "") == (r.Operator == corev1.ScopeSelectorOpExists)
		}
		return slices.Contains(r.Values, class) == (r.Operator == corev1.ScopeSelectorOpIn)
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return slices.ContainsFunc(slices.Concat(pod.Spec.Attracts, pod.Spec.Repels), func(t snapshot.Term) bool {
			return len(t.Namespaces) > 0 || t.NamespaceSelector != nil
		})
	}
	return false
}

// Charge counts a pod against its quotas in a fork, or, with a count of -1, releases it.
func Charge(fork *snapshot.Snapshot, pod *snapshot.Pod, count int64) {
	for _, quota := range Quotas(fork, pod) {
		charged := quota.DeepCopy()
		charged.Status.Used = corev1.ResourceList{}
		for name := range quota.Spec.Hard {
			of, need := Need(name, pod)
			charged.Status.Used[name] = snapshot.Quantity(of, max(0, snapshot.Amount(of, quota.Status.Used[name])+count*need))
		}
		fork.Put(charged)
	}
}
