// Package stage holds the rules that apply before a node is chosen for a pod, and after:
// admission, gates and claims, a silent scheduler, and the kubelet.
package stage

import (
	"time"

	"example.com/why-pending/internal/finding"
	"example.com/why-pending/internal/fit"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/rules"
)

// An Answer is what one stage says of a pod or a workload.
type Answer struct {
	// Findings has the cause first. It is empty if the stage has no objection.
	Findings []finding.Finding
	Missing  []rules.Missing
	// Due is when a wait should end, or zero.
	Due time.Time
}

// Admission says why a workload, or its newest ReplicaSet, lacks pods.
func Admission(s *snapshot.Snapshot, w *snapshot.Workload, wants *snapshot.Wants) Answer { return Answer{} }

// Gates says what holds an unbound pod back whatever the node.
func Gates(s *snapshot.Snapshot, pod *snapshot.Pod, check *fit.Check) Answer { return Answer{} }

// Silence says why no scheduler has refused an unbound pod.
func Silence(s *snapshot.Snapshot, pod *snapshot.Pod, check *fit.Check) Answer { return Answer{} }

// Kubelet says why a bound pod is still Pending.
func Kubelet(s *snapshot.Snapshot, pod *snapshot.Pod) Answer { return Answer{} }

// NotPending describes a pod that is not Pending.
func NotPending(s *snapshot.Snapshot, pod *snapshot.Pod) Answer { return Answer{} }
