package scheduler

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"
)

// bindVolumes plays the volume controller and the provisioner, for which the scheduler waits before it binds a pod.
func (j *judge) bindVolumes(ctx context.Context, p probe) error {
	for _, object := range p.own {
		if claim, ok := object.(*corev1.PersistentVolumeClaim); !ok || claim.Spec.VolumeName != "" {
			continue
		}
		claim, err := j.client.CoreV1().PersistentVolumeClaims(object.GetNamespace()).Get(ctx, object.GetName(), metav1.GetOptions{})
		if err == nil && claim.Spec.VolumeName == "" {
			err = j.bindClaim(ctx, p, claim)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (j *judge) bindClaim(ctx context.Context, p probe, claim *corev1.PersistentVolumeClaim) error {
	if metav1.HasAnnotation(claim.ObjectMeta, volume.AnnSelectedNode) {
		pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "for-" + claim.Name}}
		reserve(pv, claim)
		if err := j.Write(ctx, pv); err != nil {
			return err
		}
		markBound(claim, pv.Name)
		return j.Write(ctx, claim)
	}
	for _, object := range p.own {
		if _, ok := object.(*corev1.PersistentVolume); !ok {
			continue
		}
		pv, err := j.client.CoreV1().PersistentVolumes().Get(ctx, object.GetName(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		if volume.IsVolumeBoundToClaim(pv, claim) {
			markBound(claim, pv.Name)
			return j.Write(ctx, claim)
		}
	}
	return nil
}
