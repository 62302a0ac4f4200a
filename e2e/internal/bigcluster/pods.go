package bigcluster

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	defaultTolerations = []corev1.Toleration{
		{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300))},
		{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300))},
	}
	tokenVolume = corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{DefaultMode: new(int32(0o644)), Sources: []corev1.VolumeProjection{
		{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{ExpirationSeconds: new(int64(3607)), Path: "token"}},
		{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"}, Items: []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
		}},
	}}}
)

func (g *generator) podName(w *workload) string {
	for {
		end := g.suffix(5)
		if w.owner.Kind == "StatefulSet" {
			end = strconv.Itoa(len(w.names))
		} else if w.planted && len(w.names) == 0 {
			end = plantedSuffix
		}
		if !w.names[end] {
			w.names[end] = true
			return w.owner.Name + "-" + end
		}
	}
}

// pod emits and returns the workload's next pod, as admission would have left it.
func (g *generator) pod(w *workload, nodeName string, age time.Duration, status corev1.PodStatus) *corev1.Pod {
	pod := &corev1.Pod{TypeMeta: core("Pod"), ObjectMeta: g.meta(w.namespace, g.podName(w), age, w.labels), Spec: w.spec, Status: status}
	pod.GenerateName, pod.OwnerReferences = w.owner.Name+"-", []metav1.OwnerReference{w.owner}
	pod.Status.QOSClass = corev1.PodQOSBurstable

	spec := &pod.Spec
	spec.NodeName, spec.ServiceAccountName, spec.SchedulerName = nodeName, "default", corev1.DefaultSchedulerName
	spec.Volumes = append(slices.Clip(spec.Volumes), corev1.Volume{Name: "kube-api-access-" + g.suffix(5), VolumeSource: tokenVolume})
	spec.Tolerations = slices.Concat(spec.Tolerations, defaultTolerations)
	spec.Priority = new(int32(0))
	if spec.PriorityClassName != "" {
		*spec.Priority = 2000001000 // system-node-critical
	}

	if w.managed[status.Phase] == nil {
		w.managed[status.Phase] = managedFields(pod, controllerManager, "kubelet")
	}
	pod.ManagedFields = w.managed[status.Phase]
	g.emit(pod)
	return pod
}

// run emits the workload's running pods, a few of them young enough to have events.
func (g *generator) run(w *workload) {
	for _, n := range w.hosts {
		n.free = size{n.free.cpu - w.request.cpu, n.free.memory - w.request.memory}
		n.pods++
		young, age := w.owner.Kind == "ReplicaSet" && g.random.Float64() < 0.04, g.between(day, 20*day)
		if young {
			age = g.between(20*time.Minute, time.Hour)
		}
		pod := g.pod(w, n.name, age, g.runningStatus(w, n, age))
		if young {
			g.event(pod, corev1.DefaultSchedulerName, "Scheduled", fmt.Sprintf("Successfully assigned %s/%s to %s", pod.Namespace, pod.Name, n.name), age)
			g.event(pod, "kubelet", "Pulled", fmt.Sprintf("Container image %q already present on machine", image(w.name)), age-2*time.Second)
			g.event(pod, "kubelet", "Created", "Created container: main", age-3*time.Second)
			g.event(pod, "kubelet", "Started", "Started container main", age-4*time.Second)
		}
	}
}

func (g *generator) runningStatus(w *workload, n *node, age time.Duration) corev1.PodStatus {
	ip := fmt.Sprintf("10.%d.%d.%d", 128+n.number/256, n.number%256, n.pods+1)
	status := corev1.PodStatus{
		Phase: corev1.PodRunning, StartTime: new(g.ago(age)), HostIP: n.ip(), PodIP: ip, PodIPs: []corev1.PodIP{{IP: ip}},
		ContainerStatuses: []corev1.ContainerStatus{{
			Name: "main", Ready: true, Started: new(true), Image: image(w.name), ImageID: g.digest(w.name), ContainerID: "containerd://" + g.hex(64),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: g.ago(age - 4*time.Second)}},
		}},
	}
	for _, kind := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled} {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: g.ago(age)})
	}
	return status
}

func (g *generator) event(pod *corev1.Pod, component, reason, message string, age time.Duration) {
	event := &corev1.Event{
		TypeMeta: core("Event"), ObjectMeta: g.meta(pod.Namespace, pod.Name+"."+g.hex(16), age, nil),
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeNormal, Reason: reason, Message: message, ReportingController: component,
	}
	if component == corev1.DefaultSchedulerName { // It writes through the newer Event API.
		event.EventTime, event.ReportingInstance, event.Action = metav1.MicroTime(g.ago(age)), component+"-0", "Binding"
	} else {
		event.Count, event.FirstTimestamp, event.LastTimestamp, event.Source.Component = 1, g.ago(age), g.ago(age), component
	}
	if reason == "FailedScheduling" {
		event.Type, event.Action = corev1.EventTypeWarning, "Scheduling"
	}
	g.emit(event)
}
