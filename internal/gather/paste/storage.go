package paste

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/internal/lazy"
)

var accessModeNames = map[string]corev1.PersistentVolumeAccessMode{
	"RWO": corev1.ReadWriteOnce, "ROX": corev1.ReadOnlyMany, "RWX": corev1.ReadWriteMany, "RWOP": corev1.ReadWriteOncePod,
}

func accessModes(b block) []corev1.PersistentVolumeAccessMode {
	var modes []corev1.PersistentVolumeAccessMode
	for name := range strings.SplitSeq(b.value("Access Modes"), ",") {
		if mode, ok := accessModeNames[name]; ok {
			modes = append(modes, mode)
		}
	}
	return modes
}

func capacity(b block) corev1.ResourceList {
	if q, ok := quantity(b.value("Capacity")); ok {
		return corev1.ResourceList{corev1.ResourceStorage: q}
	}
	return nil
}

// claim reads a PersistentVolumeClaim. Its size and access modes are printed only once it is bound.
func claim(meta metav1.ObjectMeta, b block) *corev1.PersistentVolumeClaim {
	c := &corev1.PersistentVolumeClaim{ObjectMeta: meta}
	c.Spec = corev1.PersistentVolumeClaimSpec{VolumeName: b.value("Volume"), AccessModes: accessModes(b)}
	c.Spec.Resources.Requests = capacity(b)
	if class := b.value("StorageClass"); class != "" {
		c.Spec.StorageClassName = &class
	}
	c.Status.Phase = corev1.PersistentVolumeClaimPhase(b.value("Status"))
	if strings.HasPrefix(b.value("Status"), "Terminating") {
		c.Status.Phase = corev1.ClaimPending
		if c.Spec.VolumeName != "" {
			c.Status.Phase = corev1.ClaimBound
		}
	}
	return c
}

var (
	expressionRE = lazy.MustCompile(`^(\S+) (in|notin|exists|doesnotexist|gt|lt)(?: \[(.*)\])?$`)
	operators    = map[string]corev1.NodeSelectorOperator{
		"in": corev1.NodeSelectorOpIn, "notin": corev1.NodeSelectorOpNotIn, "exists": corev1.NodeSelectorOpExists,
		"doesnotexist": corev1.NodeSelectorOpDoesNotExist, "gt": corev1.NodeSelectorOpGt, "lt": corev1.NodeSelectorOpLt,
	}
)

func expressions(term field) []corev1.NodeSelectorRequirement {
	var all []corev1.NodeSelectorRequirement
	for _, item := range term.items() {
		if m := expressionRE().FindStringSubmatch(item); m != nil {
			values := strings.FieldsFunc(m[3], func(r rune) bool { return r == ',' || r == ' ' })
			all = append(all, corev1.NodeSelectorRequirement{Key: m[1], Operator: operators[m[2]], Values: values})
		}
	}
	return all
}

func volume(meta metav1.ObjectMeta, b block) *corev1.PersistentVolume {
	v := &corev1.PersistentVolume{ObjectMeta: meta}
	v.Spec = corev1.PersistentVolumeSpec{
		StorageClassName: b.value("StorageClass"), Capacity: capacity(b), AccessModes: accessModes(b),
		PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimPolicy(b.value("Reclaim Policy")),
	}
	v.Status.Phase = corev1.PersistentVolumePhase(b.value("Status"))
	if namespace, name, ok := strings.Cut(b.value("Claim"), "/"); ok {
		v.Spec.ClaimRef = &corev1.ObjectReference{Namespace: namespace, Name: name}
	}
	var terms []corev1.NodeSelectorTerm
	for term := range b.get("Node Affinity").body.get("Required Terms").body.fields() {
		if all := expressions(term); len(all) > 0 {
			terms = append(terms, corev1.NodeSelectorTerm{MatchExpressions: all})
		}
	}
	if len(terms) > 0 {
		v.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: terms}}
	}
	switch source := b.get("Source").body; {
	case source.has("Driver", "VolumeHandle"):
		v.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: source.value("Driver"), VolumeHandle: source.value("VolumeHandle")}
	case strings.HasPrefix(source.value("Type"), "LocalVolume"):
		v.Spec.Local = &corev1.LocalVolumeSource{}
	}
	return v
}

func storageClass(meta metav1.ObjectMeta, b block) *storagev1.StorageClass {
	c := &storagev1.StorageClass{ObjectMeta: meta, Provisioner: b.value("Provisioner")}
	if mode := b.value("VolumeBindingMode"); mode != "" {
		c.VolumeBindingMode = new(storagev1.VolumeBindingMode(mode))
	}
	c.Annotations["storageclass.kubernetes.io/is-default-class"] = "false"
	if b.value("IsDefaultClass") == "Yes" {
		c.Annotations["storageclass.kubernetes.io/is-default-class"] = "true"
	}
	for term := range b.get("AllowedTopologies").body.fields() {
		var topology corev1.TopologySelectorTerm
		for _, e := range expressions(term) {
			topology.MatchLabelExpressions = append(topology.MatchLabelExpressions, corev1.TopologySelectorLabelRequirement{Key: e.Key, Values: e.Values})
		}
		c.AllowedTopologies = append(c.AllowedTopologies, topology)
	}
	return c
}
