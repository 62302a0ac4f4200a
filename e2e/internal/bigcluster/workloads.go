package bigcluster

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"example.com/why-pending/e2e/internal/lab"
)

const (
	controllerManager = "kube-controller-manager"
	// A planted Deployment's first pod is NAME-plantedHash-plantedSuffix.
	plantedHash, plantedSuffix = "6c9f7d8b54", "x2k4q"
)

// workload is a controller with a running pod on each of hosts, and some pending pods.
type workload struct {
	namespace, name string
	request         size
	spec            corev1.PodSpec // the scheduling constraints; prepare adds the rest
	hosts           []*node
	pending         int
	planted         bool

	labels  map[string]string // of its pods
	owner   metav1.OwnerReference
	names   map[string]bool // of its pods so far
	managed map[corev1.PodPhase][]metav1.ManagedFieldsEntry
}

func (w *workload) replicas() (wanted, ready int32) {
	return int32(len(w.hosts) + w.pending), int32(len(w.hosts))
}

func (w *workload) prepare() {
	w.labels = map[string]string{"app": w.name, "app.kubernetes.io/part-of": w.namespace}
	w.names, w.managed = map[string]bool{}, map[corev1.PodPhase][]metav1.ManagedFieldsEntry{}
	own, requests := corev1.LocalObjectReference{Name: w.name}, w.request.resources()
	w.spec.Containers = []corev1.Container{{
		Name: "main", Image: image(w.name),
		Ports: []corev1.ContainerPort{{ContainerPort: 8080, Protocol: corev1.ProtocolTCP}},
		Env: []corev1.EnvVar{
			{Name: "LOG_LEVEL", Value: "info"},
			{Name: "SERVICE_NAME", Value: w.name},
			{Name: "OTEL_EXPORTER_OTLP_ENDPOINT", Value: "http://collector.monitoring:4317"},
			{Name: "DATABASE_PASSWORD", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: own, Key: "password"}}},
		},
		Resources:      corev1.ResourceRequirements{Requests: requests, Limits: corev1.ResourceList{corev1.ResourceMemory: requests[corev1.ResourceMemory]}},
		ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromInt32(8080)}}},
		VolumeMounts:   []corev1.VolumeMount{{Name: "config", MountPath: "/etc/app", ReadOnly: true}},
	}}
	w.spec.Volumes = []corev1.Volume{{
		Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: own, Optional: new(true)}},
	}}
}

func (w *workload) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: w.labels}
}

func (w *workload) template() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: w.labels}, Spec: w.spec}
}

func apps(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "apps/v1", Kind: kind} }

// control emits a controller, which becomes the owner of what the workload makes next.
func (g *generator) control(w *workload, controller lab.Object) {
	controller.SetGeneration(1)
	controller.SetManagedFields(managedFields(controller, controllerManager, controllerManager))
	w.owner = *metav1.NewControllerRef(controller, controller.GetObjectKind().GroupVersionKind())
	g.emit(controller)
}

// deployment emits a Deployment, an old and a current ReplicaSet, and the running pods.
func (g *generator) deployment(w *workload) {
	w.prepare()
	wanted, ready := w.replicas()
	g.control(w, &appsv1.Deployment{
		TypeMeta: apps("Deployment"), ObjectMeta: g.meta(w.namespace, w.name, 90*day, w.labels),
		Spec:   appsv1.DeploymentSpec{Replicas: &wanted, Selector: w.selector(), Template: w.template()},
		Status: appsv1.DeploymentStatus{ObservedGeneration: 1, Replicas: wanted, UpdatedReplicas: wanted, ReadyReplicas: ready, AvailableReplicas: ready},
	})
	deployment, hash := w.owner, g.suffix(10)
	if w.planted {
		hash = plantedHash
	}
	g.replicaSet(w, deployment, 1, g.suffix(10), 0, 0)
	g.replicaSet(w, deployment, 2, hash, wanted, ready)
	g.run(w)
}

func (g *generator) replicaSet(w *workload, deployment metav1.OwnerReference, revision int, hash string, wanted, ready int32) {
	w.labels = maps.Clone(w.labels)
	w.labels[appsv1.DefaultDeploymentUniqueLabelKey] = hash
	meta := g.meta(w.namespace, w.name+"-"+hash, 90*day, w.labels)
	meta.OwnerReferences = []metav1.OwnerReference{deployment}
	meta.Annotations = map[string]string{"deployment.kubernetes.io/revision": strconv.Itoa(revision)}
	g.control(w, &appsv1.ReplicaSet{
		TypeMeta: apps("ReplicaSet"), ObjectMeta: meta,
		Spec:   appsv1.ReplicaSetSpec{Replicas: &wanted, Selector: w.selector(), Template: w.template()},
		Status: appsv1.ReplicaSetStatus{ObservedGeneration: 1, Replicas: wanted, ReadyReplicas: ready, AvailableReplicas: ready},
	})
}

func (g *generator) statefulSet(w *workload) {
	w.prepare()
	wanted, ready := w.replicas()
	g.control(w, &appsv1.StatefulSet{
		TypeMeta: apps("StatefulSet"), ObjectMeta: g.meta(w.namespace, w.name, 90*day, w.labels),
		Spec:   appsv1.StatefulSetSpec{Replicas: &wanted, ServiceName: w.name, Selector: w.selector(), Template: w.template()},
		Status: appsv1.StatefulSetStatus{ObservedGeneration: 1, Replicas: wanted, ReadyReplicas: ready, AvailableReplicas: ready},
	})
	g.run(w)
}

func (g *generator) daemonSets() {
	for _, name := range []string{"kube-proxy", "azure-cns", "cloud-node-manager", "csi-azuredisk-node", "ama-logs"} {
		w := &workload{namespace: metav1.NamespaceSystem, name: name, request: size{50, 100}, hosts: g.nodes, spec: corev1.PodSpec{
			Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}, PriorityClassName: "system-node-critical",
		}}
		w.prepare()
		_, ready := w.replicas()
		g.control(w, &appsv1.DaemonSet{
			TypeMeta: apps("DaemonSet"), ObjectMeta: g.meta(w.namespace, name, 90*day, w.labels),
			Spec:   appsv1.DaemonSetSpec{Selector: w.selector(), Template: w.template()},
			Status: appsv1.DaemonSetStatus{ObservedGeneration: 1, DesiredNumberScheduled: ready, CurrentNumberScheduled: ready, NumberReady: ready},
		})
		g.run(w)
	}
}

func (g *generator) budget(w *workload, allowed int32) {
	_, pods := w.replicas()
	meta := g.meta(w.namespace, w.name, 90*day, nil)
	meta.Generation = 1
	g.emit(&policyv1.PodDisruptionBudget{
		TypeMeta: metav1.TypeMeta{APIVersion: "policy/v1", Kind: "PodDisruptionBudget"}, ObjectMeta: meta,
		Spec: policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromInt32(allowed)), Selector: lab.Selector(w.name)},
		Status: policyv1.PodDisruptionBudgetStatus{
			ObservedGeneration: 1, DisruptionsAllowed: allowed, CurrentHealthy: pods, DesiredHealthy: pods - allowed, ExpectedPods: pods,
		},
	})
}

// fillPool brings each node that has only DaemonSets to 30 pods.
func (g *generator) fillPool(p *pool) {
	var empty []*node
	for _, n := range p.nodes {
		if n.pods < podsPerNode {
			empty = append(empty, n)
		}
	}
	share := 0.78
	if g.Underused {
		share = 0.35
	}
	g.fill(empty, p.machine.allocatable.times(share, share), g.constrain)
}

const podsPerNode = 30

// fill brings equally full nodes of one pool to 30 pods, with Deployments that
// ask each node for total, give or take 15%.
func (g *generator) fill(nodes []*node, total size, constrain func(*workload)) {
	if len(nodes) == 0 {
		return
	}
	weights, sum := make([]float64, podsPerNode-nodes[0].pods), 0.0
	for i := range weights {
		weights[i] = pick(g, []float64{1, 1, 2, 2, 4, 8})
		sum += weights[i]
	}
	about := func(share float64) float64 { return share * (0.85 + 0.3*g.random.Float64()) }
	for _, weight := range weights {
		start := g.random.IntN(len(nodes))
		for left := slices.Concat(nodes[start:], nodes[:start]); len(left) > 0 && !g.stopped; {
			replicas := min(len(left), pick(g, []int{1, 2, 2, 3, 3, 3, 6, 6, 9, 12, 30, 90}))
			g.filler(left[:replicas], total.times(about(weight/sum), about(weight/sum)), constrain)
			left = left[replicas:]
		}
	}
}

func (g *generator) filler(hosts []*node, request size, constrain func(*workload)) {
	g.workloads++
	p := hosts[0].pool
	w := &workload{
		namespace: team(g.random.IntN(teams)), name: fmt.Sprintf("%s-%d", pick(g, words), g.workloads),
		request: request, hosts: hosts, spec: corev1.PodSpec{Tolerations: p.tolerations()},
	}
	if p.name == "system" {
		w.namespace = metav1.NamespaceSystem
	}
	constrain(w)
	g.deployment(w)
	if len(hosts) > 1 && g.random.Float64() < 0.3 {
		g.budget(w, 1)
	}
}

func unconstrained(*workload) {}

func (g *generator) constrain(w *workload) {
	draw := g.random.IntN(100)
	if g.Constrained || draw < 5 {
		w.spec.Affinity = apart(w.name, corev1.LabelHostname)
	}
	if g.Constrained || draw >= 5 && draw < 10 {
		w.spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 2, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: lab.Selector(w.name),
		}}
	}
	if draw >= 10 && draw < 40 {
		w.spec.NodeSelector = map[string]string{poolLabel: w.hosts[0].pool.name}
	}
}

func apart(app, topologyKey string) *corev1.Affinity {
	return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: lab.Selector(app), TopologyKey: topologyKey}},
	}}
}
