package admit

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"

	"example.com/why-pending/internal/snapshot"
)

// A Refusal is why the API server would not create a pod. One of Missing, Bound and Quota is set.
type Refusal struct {
	// Missing is a ServiceAccount, PriorityClass or RuntimeClass that the pod names and that does not exist.
	Missing snapshot.Ref
	Bound   *Bound
	Quota   *corev1.ResourceQuota
	// Overruns or Unstated says what the quota objects to.
	Overruns []Overrun
	Unstated []corev1.ResourceName
}

// A Bound is a LimitRange's minimum or maximum that a pod breaks.
type Bound struct {
	Range *corev1.LimitRange
	// Container is empty for a bound on the whole pod.
	Container string
	Resource  corev1.ResourceName
	// Max tells a limit above the maximum from a request below the minimum.
	Max          bool
	Value, Limit int64
}

// Refuse returns the first objection of the built-in admission plugins to a pod from Pod or Create, or nil.
// It objects only on objects that were read.
func Refuse(s *snapshot.Snapshot, pod *snapshot.Pod) *Refusal {
	if b := breaksBound(s, pod); b != nil {
		return &Refusal{Bound: b}
	}
	if ref, ok := missingObject(s, pod); ok {
		return &Refusal{Missing: ref}
	}
	for _, quota := range Quotas(s, pod) {
		if unstated := Unstated(quota, pod); len(unstated) > 0 {
			return &Refusal{Quota: quota, Unstated: unstated}
		}
		if overruns := Overruns(quota, pod); len(overruns) > 0 {
			return &Refusal{Quota: quota, Overruns: overruns}
		}
	}
	return nil
}

func missingObject(s *snapshot.Snapshot, pod *snapshot.Pod) (snapshot.Ref, bool) {
	var needed []snapshot.Ref
	// Every namespace gets a default account, and every cluster the system classes.
	if account := cmp.Or(pod.Spec.ServiceAccountName, "default"); account != "default" {
		needed = append(needed, snapshot.Ref{Kind: snapshot.KindServiceAccount, Namespace: pod.Namespace, Name: account})
	}
	if class := pod.Spec.PriorityClassName; class != "" && systemPriorities[class] == 0 {
		needed = append(needed, snapshot.Ref{Kind: snapshot.KindPriorityClass, Name: class})
	}
	if class := pod.Spec.RuntimeClassName; class != nil {
		needed = append(needed, snapshot.Ref{Kind: snapshot.KindRuntimeClass, Name: *class})
	}
	for _, ref := range needed {
		if _, found := s.Find(ref); !found && s.Knows(ref.Kind, ref.Namespace, ref.Name) {
			return ref, true
		}
	}
	return snapshot.Ref{}, false
}

func breaksBound(s *snapshot.Snapshot, pod *snapshot.Pod) *Bound {
	for _, r := range s.LimitRanges.In(pod.Namespace) {
		for _, item := range r.Spec.Limits {
			switch item.Type {
			case corev1.LimitTypeContainer:
				for c := range Containers(&pod.Spec.PodSpec) {
					if b := outside(item, c.Resources.Requests, c.Resources.Limits); b != nil {
						b.Range, b.Container = r, c.Name
						return b
					}
				}
			case corev1.LimitTypePod:
				all := resource.PodResourcesOptions{ExcludeOverhead: true}
				if b := outside(item, resource.PodRequests(pod.Object(), all), resource.PodLimits(pod.Object(), all)); b != nil {
					b.Range = r
					return b
				}
			}
		}
	}
	return nil
}

func outside(item corev1.LimitRangeItem, requests, limits corev1.ResourceList) *Bound {
	asked, capped := snapshot.ResourcesOf(requests), snapshot.ResourcesOf(limits)
	lowest, highest := snapshot.ResourcesOf(item.Min), snapshot.ResourcesOf(item.Max)
	for _, name := range lowest.Names() {
		if asked[name] < lowest[name] {
			return &Bound{Resource: name, Value: asked[name], Limit: lowest[name]}
		}
	}
	for _, name := range highest.Names() {
		if value := max(asked[name], capped[name]); value > highest[name] {
			return &Bound{Resource: name, Max: true, Value: value, Limit: highest[name]}
		}
	}
	return nil
}
