package fixes

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// startProvisioner pretends to be every CSI driver that has a CSIDriver object: it makes a volume for each claim
// that asks for one, in the zone of the claim's selected node.
func startProvisioner(t *testing.T, client kubernetes.Interface) {
	t.Helper()
	done := make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for ctx := t.Context(); ctx.Err() == nil; time.Sleep(300 * time.Millisecond) {
			claims, err := client.CoreV1().PersistentVolumeClaims("").List(ctx, metav1.ListOptions{})
			for i := 0; err == nil && i < len(claims.Items); i++ {
				provision(ctx, client, &claims.Items[i])
			}
		}
	}()
}

// provision gives up on any error, since the next round tries again.
func provision(ctx context.Context, client kubernetes.Interface, claim *corev1.PersistentVolumeClaim) {
	driver := claim.Annotations["volume.kubernetes.io/storage-provisioner"]
	if claim.Spec.VolumeName != "" || driver == "" || claim.Spec.StorageClassName == nil {
		return
	}
	if _, err := client.StorageV1().CSIDrivers().Get(ctx, driver, metav1.GetOptions{}); err != nil {
		return
	}
	name := "pvc-" + string(claim.UID)
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
		Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes, StorageClassName: *claim.Spec.StorageClassName,
		ClaimRef:               &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: name}},
	}}
	if selected := claim.Annotations["volume.kubernetes.io/selected-node"]; selected != "" {
		node, err := client.CoreV1().Nodes().Get(ctx, selected, metav1.GetOptions{})
		if err != nil {
			return
		}
		if zone := node.Labels[corev1.LabelTopologyZone]; zone != "" {
			volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}},
			}}}}
		}
	}
	_, _ = client.CoreV1().PersistentVolumes().Create(ctx, volume, metav1.CreateOptions{})
}
