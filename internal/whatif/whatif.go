// Package whatif lays manifests over a snapshot as the API server would take them, and lets the controllers react.
package whatif

import (
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/internal/admit"
	"example.com/why-pending/internal/rollout"
	"example.com/why-pending/internal/snapshot"
)

// A Result is a cluster with manifests applied.
type Result struct {
	// Base is the cluster as it is, Laid has the manifests in it, and World is Laid once the controllers have reacted.
	Base, Laid, World *snapshot.Snapshot
	// Objects are what the manifests hold, each once.
	Objects []snapshot.Ref
	// Runs has what became of each workload and pod of the manifests, in their order.
	Runs []Run
	// Sim has placed them, and can go on to place more.
	Sim *rollout.Sim
}

// A Run is where one workload or pod came to rest.
type Run struct {
	Subject snapshot.Object
	rollout.Result
	// Doubt says why the result cannot be relied on, or is empty.
	Doubt string
}

// Apply lays the manifests over s. Neither is changed. Of two manifests of one object the later counts.
func Apply(s *snapshot.Snapshot, manifests []metav1.Object, wants *snapshot.Wants) (*Result, error) {
	r := &Result{Base: s, Laid: s.Fork()}
	// Pods and claims take defaults from other objects, wherever in the file those stand.
	late := func(m metav1.Object) bool {
		kind := snapshot.KindOf(m)
		return kind == snapshot.KindPod || kind == snapshot.KindVolumeClaim
	}
	for _, pass := range []bool{false, true} {
		for _, m := range manifests {
			if late(m) != pass {
				continue
			}
			if err := r.lay(m); err != nil {
				return nil, fmt.Errorf("%s %s: %w", snapshot.KindOf(m), m.GetName()+m.GetGenerateName(), err)
			}
		}
	}
	r.World = r.Laid.Fork()
	r.Sim = rollout.New(s, r.World, wants)
	for _, ref := range r.Objects {
		if subject, _ := r.World.Find(ref); runs(subject) {
			r.Runs = append(r.Runs, r.Settle(subject))
		}
	}
	return r, nil
}

// Settle lets the controllers and the scheduler work on a workload or a pod of the World.
func (r *Result) Settle(subject snapshot.Object) Run {
	r.Sim.Doubt = ""
	if pod, ok := subject.(*snapshot.Pod); ok && admit.Simulated(pod) && pod.NodeName == "" {
		if refusal := admit.Refuse(r.World, pod); refusal != nil {
			return Run{Subject: subject, Result: rollout.Result{Wanted: 1, Stuck: pod, Refusal: refusal}}
		}
		admit.Charge(r.World, pod, 1)
	}
	result := r.Sim.Settle(subject)
	return Run{subject, result, r.Sim.Doubt}
}

func runs(obj snapshot.Object) bool {
	switch obj.(type) {
	case *snapshot.Pod, *snapshot.Workload:
		return true
	}
	return false
}

func (r *Result) lay(manifest metav1.Object) error {
	m, err := clone(manifest)
	if err != nil {
		return err
	}
	if m.GetName() == "" {
		m.SetName(m.GetGenerateName() + "new")
	}
	if err := validate(m); err != nil {
		return err
	}
	existing, _ := r.Base.Find(snapshot.Ref{Kind: snapshot.KindOf(m), Namespace: m.GetNamespace(), Name: m.GetName()})
	m.SetCreationTimestamp(metav1.NewTime(r.Base.Now))
	m.SetUID("")
	if existing != nil {
		inherit(m, snapshot.Wire(existing))
	}
	obj := r.admit(m, existing)
	if obj == nil {
		return nil
	}
	r.Laid.Put(obj)
	if ref := snapshot.RefOf(obj); !slices.Contains(r.Objects, ref) {
		r.Objects = append(r.Objects, ref)
	}
	return nil
}

// admit returns the object that the API server would hold, or nil if there is nothing more to put.
func (r *Result) admit(m metav1.Object, existing snapshot.Object) snapshot.Object {
	switch o := m.(type) {
	case *corev1.Pod:
		pod := admit.Create(r.Laid, o)
		admit.CreateClaims(r.Laid, nil, pod)
		return pod
	case *corev1.PersistentVolumeClaim:
		if existing == nil {
			admit.CreateClaim(r.Laid, o)
		}
		return nil
	case *corev1.ResourceQuota:
		return r.count(o)
	}
	obj := snapshot.Slim(m)
	if w, ok := obj.(*snapshot.Workload); ok && w.Kind == snapshot.KindCronJob {
		return nextRun(w)
	}
	return obj
}

// count fills a quota's status, as its controller would.
func (r *Result) count(quota *corev1.ResourceQuota) snapshot.Object {
	quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: corev1.ResourceList{}}
	for name := range quota.Spec.Hard {
		quota.Status.Used[name] = snapshot.Quantity(name, 0)
	}
	alone := r.Base.Fork()
	for _, other := range r.Base.Quotas.In(quota.Namespace) {
		alone.Remove(other)
	}
	alone.Put(snapshot.Slim(quota))
	for p := range r.Base.PodsIn(quota.Namespace) {
		if !p.Finished() {
			admit.Charge(alone, p, 1)
		}
	}
	return alone.Quotas.Get(quota.Namespace, quota.Name)
}

// nextRun returns the Job that a CronJob would make.
func nextRun(cron *snapshot.Workload) *snapshot.Workload {
	job := *cron
	job.Kind, job.Paused, job.Replicas = snapshot.KindJob, false, max(cron.Replicas, 1)
	if job.Job == nil {
		job.Job = &snapshot.Job{}
	}
	return &job
}

// inherit gives a manifest what applying it leaves alone: the object's identity, its status, and replicas that it does not state.
func inherit(m, existing metav1.Object) {
	m.SetUID(existing.GetUID())
	m.SetCreationTimestamp(existing.GetCreationTimestamp())
	switch o := m.(type) {
	case *appsv1.Deployment:
		if o.Spec.Replicas == nil {
			o.Spec.Replicas = existing.(*appsv1.Deployment).Spec.Replicas
		}
	case *appsv1.StatefulSet:
		was := existing.(*appsv1.StatefulSet)
		if o.Status = was.Status; o.Spec.Replicas == nil {
			o.Spec.Replicas = was.Spec.Replicas
		}
	case *corev1.Node:
		o.Status = existing.(*corev1.Node).Status
	case *snapshot.NodePool:
		was := existing.(*snapshot.NodePool)
		if o.Status.Resources = was.Status.Resources; o.Spec.Template.Spec.NodeClassRef.Name == was.Spec.Template.Spec.NodeClassRef.Name {
			o.Status.Conditions = was.Status.Conditions
		}
	case *snapshot.NodeClass:
		o.Status = existing.(*snapshot.NodeClass).Status
	}
}

// clone copies a manifest, which slimming would take over.
func clone(m metav1.Object) (metav1.Object, error) {
	data, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	copied := snapshot.KindOf(m).API().New()
	return copied, json.Unmarshal(data, copied)
}
