package lab

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Patience is how long Eventually waits. It covers the slowest step that the
// tests await, Karpenter removing a node, on a busy machine.
const Patience = 3 * time.Minute

// Wait calls check, which returns what is still wrong, until it returns nil.
// It gives up with check's last error after timeout, and at once if one of the
// cluster's programs ends.
func (c *Cluster) Wait(ctx context.Context, timeout time.Duration, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var wrong error
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if wrong == nil || ctx.Err() == nil { // A check that was cut short says less than the one before.
			wrong = err
		}
		if err := c.exited(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting (%w): %w", ctx.Err(), wrong)
		case <-time.After(pause):
		}
	}
}

// Eventually fails the test unless check returns nil within Patience.
func (c *Cluster) Eventually(t testing.TB, check func(context.Context) error) {
	t.Helper()
	if err := c.Wait(t.Context(), Patience, check); err != nil {
		t.Fatal(err)
	}
}

// WaitForPod returns the pod once it is in the wanted state, such as Bound.
func (c *Cluster) WaitForPod(t testing.TB, namespace, name string, wanted func(*corev1.Pod) bool) *corev1.Pod {
	t.Helper()
	var pod *corev1.Pod
	c.Eventually(t, func(ctx context.Context) (err error) {
		pod, err = c.Client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
		if err == nil && !wanted(pod) {
			err = fmt.Errorf("pod %s/%s is %s on node %q: %s", namespace, name, pod.Status.Phase, pod.Spec.NodeName, Refusal(pod))
		}
		return err
	})
	return pod
}

// Bound reports whether the pod has a node.
func Bound(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }

// Running reports whether the kubelet has started the pod.
func Running(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning }

// Decided reports whether the scheduler has bound the pod or refused it.
func Decided(pod *corev1.Pod) bool { return Bound(pod) || Refusal(pod) != "" }

// Refusal returns the scheduler's message if it found the pod unschedulable, or else "".
func Refusal(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			return condition.Message
		}
	}
	return ""
}
