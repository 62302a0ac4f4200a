package paste

import (
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/internal/snapshot"
)

// random is a character of the suffixes and hashes that controllers generate. They have no vowels.
const random = `[bcdfghjklmnpqrstvwxz24-9]`

var (
	cronPodRE    = regexp.MustCompile(`^(.+-\d{8})-` + random + `{5}$`)
	replicaPodRE = regexp.MustCompile(`^(.+-` + random + `{8,10})-` + random + `{5}$`)
	// A name that would be too long loses the end of its prefix, dash included.
	clippedPodRE  = regexp.MustCompile(`^(.{58})` + random + `{5}$`)
	suffixedPodRE = regexp.MustCompile(`^(.+)-` + random + `{5}$`)
	ordinalPodRE  = regexp.MustCompile(`^(.+)-\d{1,4}$`)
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
		{cronPodRE, snapshot.KindJob}, {replicaPodRE, snapshot.KindReplicaSet}, {suffixedPodRE, r.daemonOrJob()},
		{clippedPodRE, snapshot.KindReplicaSet}, {ordinalPodRE, snapshot.KindStatefulSet},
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

func controlledBy(kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: ownerVersions[kind], Kind: kind, Name: name, Controller: new(true)}}
}
