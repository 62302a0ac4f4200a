package snapshot

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PodMetrics is what metrics.k8s.io says that a pod uses.
type PodMetrics struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Containers        []ContainerMetrics `json:"containers"`
}

// ContainerMetrics is what one container uses.
type ContainerMetrics struct {
	Name  string              `json:"name"`
	Usage corev1.ResourceList `json:"usage"`
}

// Usage returns the sum over the containers.
func (m *PodMetrics) Usage() Resources {
	sum := Resources{}
	for _, c := range m.Containers {
		sum.Add(ResourcesOf(c.Usage))
	}
	return sum
}
