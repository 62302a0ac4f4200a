package paste

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/internal/lazy"
	"example.com/why-pending/internal/snapshot"
)

// random is a character of the suffixes and hashes that controllers generate. They have no vowels.
const random = `[bcdfghjklmnpqrstvwxz24-9]`

var (
	cronPodRE    = lazy.MustCompile(`^(.+-\d{8})-` + random + `{5}$`)
	replicaPodRE = lazy.MustCompile(`^(.+-` + random + `{8,10})-` + random + `{5}$`)
	// A name that would be too long loses the end of its prefix, dash included.
	clippedPodRE  = lazy.MustCompile(`^(.{58})` + random + `{5}$`)
	suffixedPodRE = lazy.MustCompile(`^(.+)-` + random + `{5}$`)
	ordinalPodRE  = lazy.MustCompile(`^(.+)-\d{1,4}$`)
)

// controller guesses a pod's controller from its name, which is all that a node's table gives. To leave it out would make
// every pod a bare one, kube-proxy too. It returns no kind for a name that no controller would give.
func (r resident) controller(node string) (kind snapshot.Kind, name string) {
	if strings.HasSuffix(r.name, "-"+node) {
		return snapshot.KindNode, node
	}
	for _, form := range []struct {
		re   *regexp.Regexp
		kind snapshot.Kind
	}{
		{cronPodRE(), snapshot.KindJob}, {replicaPodRE(), snapshot.KindReplicaSet}, {suffixedPodRE(), r.daemonOrJob()},
		{clippedPodRE(), snapshot.KindReplicaSet}, {ordinalPodRE(), snapshot.KindStatefulSet},
	} {
		if m := form.re.FindStringSubmatch(r.name); m != nil {
			return form.kind, m[1]
		}
	}
	return "", ""
}

// daemonOrJob chooses between the two kinds that name their pods alike: an agent is the cluster's own, or small.
func (r resident) daemonOrJob() snapshot.Kind {
	if r.namespace == metav1.NamespaceSystem || r.requests.Cpu().MilliValue() < 1000 && r.requests.Memory().Value() <= 1<<30 {
		return snapshot.KindDaemonSet
	}
	return snapshot.KindJob
}

// budgetLabels guesses the labels of a pod in a node's table: those of a budget that selects by its workload's name, as app=cart does
// for cart-8676b5665b-djnq4. Without them no budget that was pasted beside the node could hold it.
func budgetLabels(p *corev1.Pod, budgets []*policyv1.PodDisruptionBudget) map[string]string {
	owner := metav1.GetControllerOf(p)
	if owner == nil {
		return nil
	}
	workload := owner.Name
	if cut := strings.LastIndexByte(workload, '-'); cut > 0 && owner.Kind == string(snapshot.KindReplicaSet) {
		workload = workload[:cut]
	}
	for _, b := range budgets {
		if b.Namespace != p.Namespace || b.Spec.Selector == nil {
			continue
		}
		// Each value must be in the name, as a Helm chart's release and component are, and one must end it.
		selected := b.Spec.Selector.MatchLabels
		values := slices.Collect(maps.Values(selected))
		if slices.ContainsFunc(values, func(v string) bool { return v == workload || len(values) > 1 && strings.HasSuffix(workload, "-"+v) }) &&
			!slices.ContainsFunc(values, func(v string) bool { return !strings.Contains(workload, v) }) {
			return maps.Clone(selected)
		}
	}
	return nil
}

func controlledBy(kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: ownerVersions[kind], Kind: kind, Name: name, Controller: new(true)}}
}
