package fit

import (
	corev1 "k8s.io/api/core/v1"

	"example.com/why-pending/internal/snapshot"
)

// A shape is what the filters derive from a pod's spec alone. The pods of one template share it.
type shape struct {
	labels   *placement
	ports    []corev1.ContainerPort
	requests []request
	spreads  []spreadRule
	// attracts identifies all the affinity terms together, and repels each anti-affinity term.
	attracts string
	repels   []string
	// sidecarPorts is set if the scheduler counts the host ports of sidecars.
	sidecarPorts bool
}

type request struct {
	name   corev1.ResourceName
	amount int64
}

func shapeOf(s *snapshot.Snapshot, spec *snapshot.Spec) *shape {
	type key struct{ spec *snapshot.Spec }
	return snapshot.Memo(s, key{spec}, func(built *snapshot.Snapshot) *shape {
		sh := &shape{labels: newPlacement(spec.NodeSelector, requiredAffinity(spec)), sidecarPorts: since(built, 33)}
		sh.ports = hostPorts(spec, sh.sidecarPorts)
		for _, name := range spec.Requests.Names() {
			// What the pod does not ask for is not checked, even on a node that is overcommitted.
			if amount := spec.Requests[name]; amount > 0 {
				sh.requests = append(sh.requests, request{name, amount})
			}
		}
		sh.spreads = spreadRules(spec, sh.labels)
		for i := range spec.Attracts {
			sh.attracts += termID(&spec.Attracts[i])
		}
		for i := range spec.Repels {
			sh.repels = append(sh.repels, termID(&spec.Repels[i]))
		}
		return sh
	})
}
