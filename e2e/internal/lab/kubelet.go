package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Hold is an annotation that makes the pretend kubelet leave a node or pod alone.
//
// Without it, a node that has no Ready condition becomes Ready, a bound Pending
// pod becomes Running and Ready, and a bound pod that is being deleted goes at
// once. No pod is ever refused, as a real kubelet might. The kubelet polls, so
// it suits clusters of hundreds of pods at most.
const Hold = "lab.invalid/hold"

func (c *Cluster) startKubelet() {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			if err := errors.Join(c.syncNodes(ctx), c.syncPods(ctx)); err != nil {
				// The next round tries again; the file is for whoever reads Logs.
				_ = os.WriteFile(c.LogFile("kubelet"), fmt.Appendln(nil, "last error:", err), 0o600)
			}
			select {
			case <-ctx.Done():
			case <-time.After(200 * time.Millisecond):
			}
		}
	}()
	c.onStop(func() {
		cancel()
		<-done
	})
}

func (c *Cluster) syncNodes(ctx context.Context) error {
	nodes, err := c.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return err
	}
	var errs []error
	for _, node := range nodes.Items {
		reported := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
		if reported || metav1.HasAnnotation(node.ObjectMeta, Hold) {
			continue
		}
		node.Status.Conditions = append(node.Status.Conditions, nodeReady())
		_, err := c.Client.CoreV1().Nodes().UpdateStatus(ctx, &node, metav1.UpdateOptions{})
		errs = append(errs, unlessRaced(err))
	}
	return errors.Join(errs...)
}

func nodeReady() corev1.NodeCondition {
	now := metav1.Now()
	return corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastHeartbeatTime: now, LastTransitionTime: now}
}

func (c *Cluster) syncPods(ctx context.Context) error {
	pods, err := c.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{ResourceVersion: "0", FieldSelector: "spec.nodeName!="})
	if err != nil {
		return err
	}
	var errs []error
	for _, pod := range pods.Items {
		errs = append(errs, unlessRaced(c.syncPod(ctx, &pod)))
	}
	return errors.Join(errs...)
}

func (c *Cluster) syncPod(ctx context.Context, pod *corev1.Pod) error {
	client := c.Client.CoreV1().Pods(pod.Namespace)
	switch {
	case metav1.HasAnnotation(pod.ObjectMeta, Hold):
		return nil
	case pod.DeletionTimestamp != nil:
		if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed && len(pod.Finalizers) > 0 {
			pod.Status.Phase = corev1.PodFailed // The Job controller keeps its finalizer until the pod has ended.
			_, err := client.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
			return err
		}
		// A StatefulSet's next pod has the same name.
		return client.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
	case pod.Status.Phase == corev1.PodPending:
		markRunning(pod)
		_, err := client.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		return err
	}
	return nil
}

func markRunning(pod *corev1.Pod) {
	now := metav1.Now()
	pod.Status.Phase, pod.Status.StartTime = corev1.PodRunning, &now
	for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
		pod.Status.Conditions = append(
			slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }),
			corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	pod.Status.ContainerStatuses = nil
	for _, container := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: true, Started: new(true),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
		})
	}
}

// unlessRaced drops the errors of acting on an object that has since changed.
func unlessRaced(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
