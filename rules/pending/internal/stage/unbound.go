package stage

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/storage/volume"

	"example.com/why-pending/internal/change"
	"example.com/why-pending/internal/fit"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// claimUnbound reports a claim that should bind at once and has not. claim is nil if a controller has yet to make it.
func (w *waiter) claimUnbound(ref snapshot.Ref, claim *corev1.PersistentVolumeClaim) *draft {
	if claim == nil {
		claim = &corev1.PersistentVolumeClaim{}
		claim.Namespace, claim.Name = ref.Namespace, ref.Name
		if template := w.statefulTemplate(ref.Name); template != nil {
			claim.Spec = template.Spec
		} else if v := volumeFor(w.pod, ref.Name); v != nil && v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil {
			claim.Spec = v.Ephemeral.VolumeClaimTemplate.Spec
		}
	}
	name := volume.GetPersistentVolumeClaimClass(claim)
	class := w.s.StorageClasses.Get("", name)
	var d *draft
	switch {
	case claim.Spec.VolumeName != "":
		d = w.namedVolume(claim)
	case name != "" && class == nil:
		d = w.classMissing(claim, name)
	case class != nil && class.Provisioner != volume.NotSupportedProvisioner:
		d = w.provisioning(claim, class)
	default:
		d = w.noVolume(claim, name)
	}
	return d.about(ref)
}

func (w *waiter) classMissing(claim *corev1.PersistentVolumeClaim, name string) *draft {
	d := found(rules.PVCUnbound, rules.Certain, "no StorageClass "+name, "Claim %s cannot bind: it names StorageClass %s, which does not exist.", claim.Name, name).
		cite(claim, "is Pending, with storageClassName %s", name)
	classes := names(w.s.StorageClasses.All())
	slip, other := words.Nearest(name, classes), cmp.Or(w.s.StorageClasses.Get("", nearest(name, classes)), fit.DefaultClass(w.s))
	switch {
	case slip != "":
		d.say("Did you mean %s?", slip)
	case len(classes) > 0 && w.s.KnowsAll(snapshot.KindStorageClass):
		d.say("The cluster has %s.", words.List(classes, 4))
	}
	create := change.Advice(fmt.Sprintf("Create StorageClass %s; claim %s then binds by itself", name, claim.Name), "")
	switch {
	case other == nil:
		return d.offer(create)
	case slip != "":
		return d.offer(w.useClass(claim, other), create)
	}
	// Another class may lack what this one's name promises, such as encryption.
	return d.offer(create, w.useClass(claim, other))
}

// useClass returns the change that moves an unbound claim to another class.
func (w *waiter) useClass(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) change.Change {
	tradeoff := "The volume gets the disk type and the settings of " + class.Name + "."
	if v := volumeFor(w.pod, claim.Name); v != nil && v.Ephemeral != nil {
		return change.Change{Summary: fmt.Sprintf("Use StorageClass %s for volume %s in %s", class.Name, v.Name, w.owner()), Tradeoff: tradeoff, Steps: w.edit(func(t *corev1.PodTemplateSpec) {
			for _, own := range t.Spec.Volumes {
				if own.Name == v.Name && own.Ephemeral != nil && own.Ephemeral.VolumeClaimTemplate != nil {
					own.Ephemeral.VolumeClaimTemplate.Spec.StorageClassName = &class.Name
				}
			}
		})}
	}
	if w.statefulTemplate(claim.Name) != nil && claim.Spec.StorageClassName != nil {
		return change.Advice(
			fmt.Sprintf("Delete %s and its Pending claims, and create it again with StorageClass %s in volumeClaimTemplates", w.owner(), class.Name),
			tradeoff+" With --cascade=orphan its running pods stay.")
	}
	c := change.Change{
		Summary: fmt.Sprintf("Give claim %s StorageClass %s", claim.Name, class.Name), Tradeoff: tradeoff,
		Steps: []change.Step{change.Patch(claim, func(c *corev1.PersistentVolumeClaim) { c.Spec.StorageClassName = &class.Name })},
	}
	if absent, _ := driverAbsent(w.s, driverOf(class)); absent || !waitsForConsumer(class) {
		c.Unchecked = "whether " + driverOf(class) + " then makes the volume cannot be seen beforehand"
	}
	return c
}

func waitsForConsumer(class *storagev1.StorageClass) bool {
	return class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

// namedVolume reports a claim that does not get the volume of its spec.volumeName.
func (w *waiter) namedVolume(claim *corev1.PersistentVolumeClaim) *draft {
	name := claim.Spec.VolumeName
	pv := w.s.Volumes.Get("", name)
	d := found(rules.PVCUnbound, rules.Certain, "claim "+claim.Name+" does not get volume "+name, "Claim %s asks for PersistentVolume %s and is not bound.", claim.Name, name).
		cite(claim, "is Pending, with volumeName %s", name)
	switch {
	case pv != nil && Mismatch(pv, claim) != "":
		d.say("That volume %s.", Mismatch(pv, claim))
		if pv.Status.Phase == corev1.VolumeReleased {
			return d.offer(Reuse(pv))
		}
		return d.advise("Create claim %s again so that it matches volume %s, or without volumeName", claim.Name, name)
	case pv == nil && w.s.Knows(snapshot.KindVolume, "", name):
		return d.say("That volume does not exist.").advise("Create PersistentVolume %s, or create claim %s again without volumeName", name, claim.Name)
	case pv == nil:
		w.lacks(w.s, snapshot.KindVolume, "")
	}
	d.Confidence = rules.Likely
	return d.quote(w.s, lastEvent(w.eventsOn(claim), "VolumeMismatch", "FailedBinding")).advise("Compare claim %s with volume %s: class, size, access modes and claimRef", claim.Name, name)
}

// Reuse returns the change that makes a Released volume available again.
func Reuse(pv *corev1.PersistentVolume) change.Change {
	return change.Change{
		Summary: "Clear the old claimRef of volume " + pv.Name, Tradeoff: "The claim that binds it sees the data that the last one left.",
		Steps:     []change.Step{change.Patch(pv, func(pv *corev1.PersistentVolume) { pv.Spec.ClaimRef = nil })},
		Unchecked: "the volume controller's binding is not modelled",
	}
}

// noVolume reports a claim that only an existing volume could serve: it has no class, or one without a provisioner.
func (w *waiter) noVolume(claim *corev1.PersistentVolumeClaim, class string) *draft {
	why := "StorageClass " + class + " has no provisioner"
	known := !w.lacks(w.s, snapshot.KindVolume, "")
	standard := fit.DefaultClass(w.s)
	switch {
	case class != "":
	case claim.Spec.StorageClassName != nil:
		why = `its storageClassName is "", which turns provisioning off`
	case standard == nil && !w.lacks(w.s, snapshot.KindStorageClass, ""):
		why = "it names no StorageClass, the cluster has no default one"
	default:
		why = "it names no StorageClass"
	}
	size := claim.Spec.Resources.Requests.Storage()
	d := found(rules.PVCUnbound, certainIf(known), "no volume for claim "+claim.Name, "Claim %s cannot bind: %s, and no free PersistentVolume matches.", claim.Name, why).
		cite(claim, "is Pending, and asks for %s", size)
	for _, pv := range w.s.Volumes.All() {
		if pv.Status.Phase == corev1.VolumeBound {
			continue
		}
		wrong := Mismatch(pv, claim)
		if wrong == "" {
			return found(rules.Starting, rules.Likely, "claim "+claim.Name+" is about to bind", "Claim %s is about to bind to PersistentVolume %s.", claim.Name, pv.Name).cite(pv, "is free and matches")
		}
		if len(d.Evidence) < 4 {
			d.cite(pv, "%s", wrong)
		}
	}
	if usable := slices.DeleteFunc(slices.Clone(w.s.StorageClasses.All()), func(c *storagev1.StorageClass) bool {
		return c.Provisioner == volume.NotSupportedProvisioner
	}); class == "" && claim.Spec.Selector == nil && len(usable) > 0 {
		if standard != nil || len(usable) == 1 {
			d.offer(w.useClass(claim, cmp.Or(standard, usable[0])))
		} else {
			d.advise("Give claim %s one of the StorageClasses %s, or mark one as the default", claim.Name, words.Either(names(usable), 4))
		}
	}
	return d.advise("Create a PersistentVolume of at least %s that matches claim %s", size, claim.Name)
}

// Mismatch says, as a predicate, why a volume cannot serve a claim, or returns "".
func Mismatch(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) string {
	mode := func(m *corev1.PersistentVolumeMode) corev1.PersistentVolumeMode {
		return *cmp.Or(m, new(corev1.PersistentVolumeFilesystem))
	}
	has, needs := pv.Spec.Capacity.Storage(), claim.Spec.Resources.Requests.Storage()
	switch ref := pv.Spec.ClaimRef; {
	case pv.DeletionTimestamp != nil:
		return "is being deleted"
	case pv.Status.Phase == corev1.VolumeReleased && ref != nil:
		return fmt.Sprintf("is Released: its claimRef still names the deleted claim %s/%s", ref.Namespace, ref.Name)
	case ref != nil && !volume.IsVolumeBoundToClaim(pv, claim):
		return fmt.Sprintf("belongs to claim %s/%s", ref.Namespace, ref.Name)
	case volume.GetPersistentVolumeClass(pv) != volume.GetPersistentVolumeClaimClass(claim):
		return fmt.Sprintf("has class %q, not %q", volume.GetPersistentVolumeClass(pv), volume.GetPersistentVolumeClaimClass(claim))
	case has.Cmp(*needs) < 0:
		return fmt.Sprintf("has %s, and the claim asks for %s", has, needs)
	case !volume.CheckAccessModes(claim, pv):
		return fmt.Sprintf("offers %v, and the claim asks for %v", pv.Spec.AccessModes, claim.Spec.AccessModes)
	case mode(pv.Spec.VolumeMode) != mode(claim.Spec.VolumeMode):
		return fmt.Sprintf("has volumeMode %s, not %s", mode(pv.Spec.VolumeMode), mode(claim.Spec.VolumeMode))
	case claim.Spec.Selector != nil && claim.Spec.VolumeName == "" && !snapshot.Selector(claim.Spec.Selector).Matches(labels.Set(pv.Labels)):
		return "lacks the labels " + snapshot.Selector(claim.Spec.Selector).String()
	}
	return ""
}
