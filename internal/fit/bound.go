package fit

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/internal/snapshot"
)

// A boundClaim is a claim that has its volume.
type boundClaim struct {
	claim *corev1.PersistentVolumeClaim
	*reach
	zones []Unmet
	// hosts, unless empty, are the only node names that the scheduler tries.
	hosts []string
}

func (b *boundClaim) tries(name string) bool {
	return len(b.hosts) == 0 || slices.Contains(b.hosts, name)
}

// stumbleOnMissingHost narrows a claim's hosts to one that is no node, if the scheduler would look it up. Up to 1.29.4 it then gives up.
func (c *Check) stumbleOnMissingHost() {
	for _, b := range c.storage.bound {
		for _, host := range b.hosts {
			if c.s.Node(host) == nil && atMost(c.s, 29, 4) && c.s.KnowsAll(snapshot.KindNode) && c.triesName(host) {
				b.hosts = []string{host}
				return
			}
		}
	}
}

// namedHosts returns the hostnames that a volume's affinity lists. It disregards the terms that list none.
func namedHosts(required *corev1.NodeSelector) []string {
	if required == nil {
		return nil
	}
	var hosts []string
	for _, term := range required.NodeSelectorTerms {
		for _, r := range term.MatchExpressions {
			for _, host := range r.Values {
				if r.Key == corev1.LabelHostname && r.Operator == corev1.NodeSelectorOpIn &&
					lists(term.MatchExpressions, r.Key, host) && !slices.Contains(hosts, host) {
					hosts = append(hosts, host)
				}
			}
		}
	}
	return hosts
}

// A reach says which nodes can use a volume.
type reach struct {
	volume   *corev1.PersistentVolume
	affinity *placement
	// plugin is set for an in-tree volume. On a node that has migrated it, the affinity of its CSI form applies.
	plugin   string
	migrated *placement
}

func affinityOf(pv *corev1.PersistentVolume) *corev1.NodeSelector {
	if pv.Spec.NodeAffinity == nil {
		return nil
	}
	return pv.Spec.NodeAffinity.Required
}

func newReach(s *snapshot.Snapshot, pv *corev1.PersistentVolume) *reach {
	type key struct{ pv *corev1.PersistentVolume }
	return snapshot.Memo(s, key{pv}, func(*snapshot.Snapshot) *reach {
		r := &reach{volume: pv, affinity: newPlacement(nil, affinityOf(pv))}
		if csi := translated(pv); csi != nil {
			r.plugin, _ = translator.GetInTreePluginNameFromSpec(pv, nil) // a volume that translates has a plugin
			r.migrated = newPlacement(nil, affinityOf(csi))
		}
		return r
	})
}

func (c *Check) checkBound(t *trial) bool {
	for _, b := range c.storage.bound {
		affinity := b.affinity
		if b.plugin != "" && c.hasMigrated(t, b.plugin) {
			affinity = b.migrated
		}
		matches := affinity.matches(t.node)
		switch {
		case matches && b.tries(t.node.Name):
		case t.quick:
			return false
		case matches:
			fail(t, VolumeElsewhere{b.claim, b.volume, []Unmet{{in(metav1.ObjectNameField, b.hosts...), 0, true}}, false})
		default:
			fail(t, VolumeElsewhere{b.claim, b.volume, affinity.unmet(t.node), false})
		}
	}
	return true
}

func (c *Check) hasMigrated(t *trial, plugin string) bool {
	csiNode := c.s.CSINodes.Get("", t.node.Name)
	return csiNode != nil && !t.imagined() && slices.Contains(strings.Split(csiNode.Annotations[corev1.MigratedPluginsAnnotationKey], ","), plugin)
}

// placeLabels are the labels that VolumeZone compares, each with the one that stands in for it on a node.
var placeLabels = [...]struct{ key, successor string }{
	{corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyZone},
	{corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion},
	{corev1.LabelTopologyZone, corev1.LabelTopologyZone},
	{corev1.LabelTopologyRegion, corev1.LabelTopologyRegion},
}

// zoneLabels returns what a volume's labels demand. The scheduler ignores a label with an empty item.
func zoneLabels(pv *corev1.PersistentVolume) []Unmet {
	var demands []Unmet
	for _, l := range placeLabels {
		if values := strings.Split(pv.Labels[l.key], "__"); !slices.Contains(values, "") {
			demands = append(demands, Unmet{NodeSelectorRequirement: in(l.key, values...), Term: -1})
		}
	}
	return demands
}

// place returns the node's value for one of placeLabels, and whether it has any of them.
func place(node *snapshot.Node, key string) (value string, placed bool) {
	for _, l := range placeLabels {
		own, ok := node.Labels[l.key]
		placed = placed || ok
		if l.key == key {
			if value = own; !ok {
				value = node.Labels[l.successor]
			}
		}
	}
	return value, placed
}

func (c *Check) checkZones(t *trial) bool {
	for _, b := range c.storage.bound {
		var unmet []Unmet
		for _, demand := range b.zones {
			if value, placed := place(t.node, demand.Key); placed && !slices.Contains(demand.Values, value) {
				unmet = append(unmet, demand)
			}
		}
		if len(unmet) > 0 && !fail(t, VolumeElsewhere{b.claim, b.volume, unmet, true}) {
			return false
		}
	}
	return true
}

// A VolumeNeed is where one of the pod's claims lets it run.
type VolumeNeed struct {
	Claim *corev1.PersistentVolumeClaim
	// Volume is nil if the claim is yet to be provisioned. Terms are then its class's allowedTopologies.
	Volume *corev1.PersistentVolume
	// A node must meet one of the Terms. Their keys are as written, so a zone may be under a CSI driver's own key.
	Terms []corev1.NodeSelectorTerm
}

// VolumeNeeds returns what the pod's volumes demand of a new node's labels. A claim has two entries if its volume
// has both node affinity and zone labels.
func (c *Check) VolumeNeeds() []VolumeNeed {
	if c.storage == nil {
		return nil
	}
	var needs []VolumeNeed
	for _, b := range c.storage.bound {
		if b.affinity != nil {
			needs = append(needs, VolumeNeed{b.claim, b.volume, b.affinity.required.NodeSelectorTerms})
		}
		if len(b.zones) > 0 {
			var term corev1.NodeSelectorTerm
			for _, z := range b.zones {
				term.MatchExpressions = append(term.MatchExpressions, z.NodeSelectorRequirement)
			}
			needs = append(needs, VolumeNeed{b.claim, b.volume, []corev1.NodeSelectorTerm{term}})
		}
	}
	for _, w := range c.storage.waiting {
		if w.topology != nil {
			needs = append(needs, VolumeNeed{Claim: w.claim, Terms: w.topology.required.NodeSelectorTerms})
		}
	}
	return needs
}

// IsZoneKey reports whether a label holds a node's zone: the standard one, its beta form, or a CSI driver's.
func IsZoneKey(key string) bool {
	return key == corev1.LabelFailureDomainBetaZone || strings.HasPrefix(key, "topology.") && strings.HasSuffix(key, "/zone")
}

// AllowsZone reports whether some term accepts a node in the zone, whatever its other labels.
func (n VolumeNeed) AllowsZone(zone string) bool {
	return slices.ContainsFunc(n.Terms, func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			listed := slices.Contains(r.Values, zone)
			return IsZoneKey(r.Key) && (r.Operator == corev1.NodeSelectorOpIn && !listed || r.Operator == corev1.NodeSelectorOpNotIn && listed)
		})
	})
}
