package scaledown

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// readsSafeVolumes reports whether the release knows safe-to-evict-local-volumes: 1.24.2, 1.25.2, 1.26.3 and all from 1.27.
func (c *caInquiry) readsSafeVolumes() bool {
	v := c.a.Version
	return v.AtLeast(26, 3) || (v.Minor == 24 || v.Minor == 25) && v.Patch >= 2
}

// local reports whether the autoscaler takes a volume for local storage. Before 1.27 an emptyDir in memory
// is too, unless the node's mark shows a build that knows better.
func (c *caInquiry) local(v *corev1.Volume) bool {
	return v.HostPath != nil || v.EmptyDir != nil && (v.EmptyDir.Medium != corev1.StorageMediumMemory || !c.a.Version.AtLeast(27, 0) && !c.marked())
}

// localVolumes returns the local volumes that the pod does not list as safe. The list is not trimmed.
func (c *caInquiry) localVolumes(p *snapshot.Pod) []string {
	var names []string
	for i := range p.Spec.Volumes {
		v := &p.Spec.Volumes[i]
		if c.local(v) && (!c.readsSafeVolumes() || !slices.Contains(strings.Split(p.Annotations[annotationSafeVolumes], ","), v.Name)) {
			names = append(names, v.Name)
		}
	}
	return names
}

func (c *caInquiry) localStorage(h holding) *blocker {
	s, p := c.settings.SkipLocalStorage, h.pods[0]
	volumes := c.localVolumes(p)
	named := words.Pick(len(volumes), "volume ", "volumes ") + words.List(volumes, 3)
	b := newBlocker(rules.LocalStorage, rankLocalStorage, h.brief()+" has local storage", fmt.Sprintf(
		"%s %s data on the node, in %s, so Cluster Autoscaler does not evict %s.", h.subject(), h.verb("keeps", "keep"), named, h.verb("it", "them")))
	var all []string
	for i := range p.Spec.Volumes {
		v := &p.Spec.Volumes[i]
		if !c.local(v) {
			continue
		}
		switch all = append(all, v.Name); {
		case !slices.Contains(volumes, v.Name):
		case v.HostPath != nil:
			b.cite(p, "has the hostPath %s", v.Name)
		case v.EmptyDir.Medium == corev1.StorageMediumMemory:
			b.likelyIf(c.a.Version.Assumed).cite(p, "has the emptyDir %s in memory, which counts before release 1.27", v.Name)
		default:
			b.cite(p, "has the emptyDir %s", v.Name)
		}
	}
	switch listed := p.Annotations[annotationSafeVolumes]; {
	case listed != "" && !c.readsSafeVolumes():
		b.likelyIf(c.a.Version.Assumed).note("Its safe-to-evict-local-volumes does nothing: release %s does not know that annotation.", c.a.Version)
	case strings.Contains(listed, " "):
		b.note("Its %s, %q, has a space in it. The list is split at commas and not trimmed.", annotationSafeVolumes, listed)
	}
	if w := h.workload; w != nil && w.Kind != snapshot.KindStatefulSet && !slices.ContainsFunc(w.Template.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == volumes[0] }) {
		b.note("The template of %s has no volume %s: a webhook adds it, as for a sidecar.", title(w), volumes[0])
	}
	risk := "The data in " + named + " is lost when the pod moves."
	if list := strings.Join(all, ","); c.readsSafeVolumes() {
		b.fix(h.annotate(annotationSafeVolumes, list, fmt.Sprintf("Set safe-to-evict-local-volumes: %q on", list), risk)...)
	} else {
		b.fix(h.markSafe(risk)...)
	}
	if !s.Value { // The default is in doubt, so it is no evidence.
		s.Text = "true"
	} else {
		b.quote(s.Evidence())
	}
	return b.likelyIf(s.Assumed()).fix(set(c, s, "false", "Every pod's emptyDir may then be lost to a scale-down.")...)
}
