package paste

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/internal/lazy"
	"example.com/why-pending/internal/snapshot"
)

func (r *reader) pod(meta metav1.ObjectMeta, d *description) *corev1.Pod {
	b := d.lines
	p := &corev1.Pod{ObjectMeta: meta, Spec: podSpec(b)}
	if len(p.Spec.Containers) == 0 || !b.has("Tolerations") || !b.has("Labels") {
		p.Annotations[snapshot.PartialAnnotation] = snapshot.Named
	}
	p.Spec.NodeName, _, _ = strings.Cut(b.value("Node"), "/")
	p.Status = corev1.PodStatus{
		Phase: corev1.PodPhase(b.value("Status")), Reason: b.value("Reason"), Message: b.value("Message"), NominatedNodeName: b.value("NominatedNodeName"),
		InitContainerStatuses: containerStatuses(b.get("Init Containers").body), ContainerStatuses: containerStatuses(b.get("Containers").body),
	}
	ready := false
	for _, l := range b.get("Conditions").body {
		if words := strings.Fields(l.text); len(words) == 2 && words[0] != "Type" {
			p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: corev1.PodConditionType(words[0]), Status: corev1.ConditionStatus(words[1])})
			ready = ready || words[0] == "Ready" && words[1] == "True"
		}
	}
	// The scheduler repeats a refusal every few minutes, so one that leaves no event is the API server's, for a gate.
	if c := p.Status.Conditions; len(c) == 1 && c[0].Type == corev1.PodScheduled && c[0].Status == corev1.ConditionFalse && b.get("Events").value == "<none>" {
		c[0].Reason = corev1.PodReasonSchedulingGated
	}
	switch p.Status.Phase {
	case corev1.PodPending, corev1.PodRunning, corev1.PodSucceeded, corev1.PodFailed:
	default:
		p.Status.Phase = corev1.PodPending
		if ready || b.has("Termination Grace Period") && p.Spec.NodeName != "" {
			p.Status.Phase = corev1.PodRunning
		}
	}
	if started := moment(b.value("Start Time")); !started.IsZero() {
		p.Status.StartTime = &metav1.Time{Time: started}
		r.see(started.Add(sinceBound(d.events)))
	}
	return p
}

// sinceBound returns how long a pod has had its node, at least.
func sinceBound(events []event) time.Duration {
	var longest time.Duration
	for _, e := range events {
		if e.reason == "Scheduled" || e.source == "kubelet" {
			longest = max(longest, e.first)
		}
	}
	return longest
}

// podSpec reads the fields that a pod and a pod template have in common.
func podSpec(b block) corev1.PodSpec {
	spec := corev1.PodSpec{
		SchedulerName: corev1.DefaultSchedulerName, ServiceAccountName: b.value("Service Account"),
		PriorityClassName: b.value("Priority Class Name", "PriorityClassName"), NodeSelector: b.get("Node-Selectors").pairs(),
		InitContainers: containers(b.get("Init Containers").body), Containers: containers(b.get("Containers").body),
	}
	if b.has("Priority") {
		spec.Priority = new(number(b.value("Priority")))
	}
	if class := b.value("Runtime Class Name"); class != "" {
		spec.RuntimeClassName = &class
	}
	if f := b.get("Resources"); len(f.body) > 0 {
		spec.Resources = new(requirements(f.body))
	}
	for v := range b.get("Volumes").body.fields() {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: v.key, VolumeSource: volumeSource(v.body)})
	}
	for _, item := range b.get("Tolerations").items() {
		if m := tolerationRE().FindStringSubmatch(item); m != nil {
			spec.Tolerations = append(spec.Tolerations, toleration(m))
		}
	}
	for _, item := range b.get("Topology Spread Constraints").items() {
		if m := spreadRE().FindStringSubmatch(item); m != nil {
			spec.TopologySpreadConstraints = append(spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
				TopologyKey: m[1], WhenUnsatisfiable: corev1.UnsatisfiableConstraintAction(m[2]), MaxSkew: number(m[3]),
				LabelSelector: selector(field{key: m[4], value: m[4]}),
			})
		}
	}
	return spec
}

var (
	tolerationRE = lazy.MustCompile(`^(?:(op=Exists)|([\w./-]*)(?:=([\w.-]*))?(?::(NoSchedule|PreferNoSchedule|NoExecute))?( op=Exists)?)(?: for (\d+)s)?$`)
	spreadRE     = lazy.MustCompile(`^(\S+):(\w+) when max skew (\d+) is exceeded(?: for selector (.*))?$`)
	portRE       = lazy.MustCompile(`\b([1-9]\d*)/(TCP|UDP|SCTP)`)
)

func toleration(m []string) corev1.Toleration {
	t := corev1.Toleration{Key: m[2], Value: m[3], Effect: corev1.TaintEffect(m[4])}
	if m[1]+m[5] != "" || t.Key == "" {
		t.Operator = corev1.TolerationOpExists
	}
	if m[6] != "" {
		t.TolerationSeconds = new(int64(number(m[6])))
	}
	return t
}

func containers(b block) []corev1.Container {
	var all []corev1.Container
	for f := range b.fields() {
		c := corev1.Container{Name: f.key, Image: f.body.value("Image"), Resources: requirements(f.body)}
		c.Command, c.Args = f.body.get("Command").items(), f.body.get("Args").items()
		for _, m := range portRE().FindAllStringSubmatch(f.body.value("Host Port", "Host Ports"), -1) {
			c.Ports = append(c.Ports, corev1.ContainerPort{ContainerPort: number(m[1]), HostPort: number(m[1]), Protocol: corev1.Protocol(m[2])})
		}
		all = append(all, c)
	}
	return all
}

func requirements(b block) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Requests: b.get("Requests").resources(), Limits: b.get("Limits").resources()}
}

func containerStatuses(b block) []corev1.ContainerStatus {
	var all []corev1.ContainerStatus
	for f := range b.fields() {
		if f.body.has("State") {
			all = append(all, corev1.ContainerStatus{
				Name: f.key, Image: f.body.value("Image"), Ready: f.body.value("Ready") == "True", RestartCount: number(f.body.value("Restart Count")),
				State: containerState(f.body.get("State")), LastTerminationState: containerState(f.body.get("Last State")),
			})
		}
	}
	return all
}

func containerState(f field) (state corev1.ContainerState) {
	started := metav1.NewTime(moment(f.body.value("Started")))
	switch f.value {
	case "Waiting":
		state.Waiting = &corev1.ContainerStateWaiting{Reason: f.body.value("Reason")}
	case "Running":
		state.Running = &corev1.ContainerStateRunning{StartedAt: started}
	case "Terminated":
		state.Terminated = &corev1.ContainerStateTerminated{
			Reason: f.body.value("Reason"), ExitCode: number(f.body.value("Exit Code")), StartedAt: started, FinishedAt: metav1.NewTime(moment(f.body.value("Finished"))),
		}
	}
	return state
}

func volumeSource(b block) (source corev1.VolumeSource) {
	switch kind, _, _ := strings.Cut(b.value("Type"), " "); kind {
	case "PersistentVolumeClaim":
		source.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: b.value("ClaimName"), ReadOnly: b.value("ReadOnly") == "true"}
	case "EmptyDir":
		source.EmptyDir = &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMedium(b.value("Medium"))}
	case "HostPath":
		source.HostPath = &corev1.HostPathVolumeSource{}
	case "EphemeralVolume":
		source.Ephemeral = &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claim(metav1.ObjectMeta{}, b).Spec}}
	}
	return source
}
