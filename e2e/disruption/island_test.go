package disruption

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"example.com/why-pending/e2e/internal/lab"
	"example.com/why-pending/internal/snapshot"
)

const (
	doNotDisrupt = "karpenter.sh/do-not-disrupt"
	islandKey    = "lab.invalid/island"
	// gateKey marks a node whose do-not-disrupt only keeps it while its island is being built.
	gateKey = "lab.invalid/gate"
)

var cores = map[string]int{"small": 2, "medium": 4, "large": 8}

// writeTypes writes the machine types in kwok's format, and returns the path.
func writeTypes(t *testing.T) string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(cores)) {
		offering := func(capacityType string, price float64) string {
			return fmt.Sprintf(`{"Price": %g, "Requirements": [{"key": "karpenter.sh/capacity-type", "operator": "In", "values": [%q]},
				{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["zone-a"]}]}`, price, capacityType)
		}
		n := cores[name]
		entries = append(entries, fmt.Sprintf(`{"name": %q, "architecture": "amd64", "operatingSystems": ["linux"],
			"resources": {"cpu": "%d", "memory": "%dGi", "ephemeral-storage": "20Gi"}, "offerings": [%s, %s]}`,
			name, n, 4*n, offering("on-demand", float64(n)/20), offering("spot", float64(n)/50)))
	}
	path := filepath.Join(t.TempDir(), "types.json")
	if err := os.WriteFile(path, []byte("["+strings.Join(entries, ",")+"]"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// An island is a pool, its nodes and a namespace, fenced off by a label and a taint so that one cluster holds many.
// It begins with two nodes, and Deployment web with a pod on each. The question is about the first; the others are annotated to stay.
type island struct {
	name string
	// capacityType is empty if Cluster Autoscaler owns the pool.
	capacityType string
	pool         *snapshot.NodePool
	node, far    *machine
	machines     []*machine
	web          *app
	apps         []*app
	budgets      []*policyv1.PodDisruptionBudget
}

type machine struct {
	*corev1.Node
	claim *snapshot.NodeClaim
	// quiet is how long ago its pods last changed.
	quiet time.Duration
}

// An app is a Deployment with a pod on each of some nodes, or only the pods if bare.
type app struct {
	namespace, name string
	template        corev1.PodTemplateSpec
	on              []*machine
	bare            bool
	// unready is the number of pods, from the last, that run and are not ready. finished pods have all succeeded.
	unready  int
	finished bool
}

func newIsland(name, capacityType string) *island {
	is := &island{name: name, capacityType: capacityType, pool: &snapshot.NodePool{}}
	is.pool.APIVersion, is.pool.Kind, is.pool.Name = "karpenter.sh/v1", "NodePool", name
	is.pool.Spec.Template = snapshot.ClaimTemplate{Metadata: snapshot.ClaimMetadata{Labels: map[string]string{islandKey: name}}, Spec: snapshot.ClaimSpec{
		NodeClassRef: snapshot.ClassRef{Group: "karpenter.kwok.sh", Kind: "KWOKNodeClass", Name: "default"},
		Requirements: []snapshot.Requirement{{Key: "karpenter.sh/capacity-type", Operator: "In", Values: []string{capacityType}}},
		Taints:       []corev1.Taint{{Key: islandKey, Value: name, Effect: corev1.TaintEffectNoSchedule}},
	}}
	is.pool.Spec.Disruption = snapshot.Disruption{ConsolidationPolicy: "WhenEmptyOrUnderutilized", ConsolidateAfter: "0s"}
	is.node, is.far = is.addMachine(), is.addMachine()
	is.web = is.addApp("web", "500m", is.node, is.far)
	return is
}

// addMachine adds a medium node, of which pods may use 3900m.
func (is *island) addMachine() *machine {
	name := fmt.Sprintf("%s-%c", is.name, 'a'+len(is.machines))
	m := &machine{quiet: 2 * time.Hour, Node: lab.Node(name, "3900m", "16374Mi", map[string]string{
		islandKey: is.name, corev1.LabelTopologyZone: "zone-a", corev1.LabelInstanceTypeStable: "medium",
	})}
	is.machines = append(is.machines, m)
	m.Spec.Taints, m.Annotations = slices.Clone(is.pool.Spec.Template.Spec.Taints), map[string]string{}
	if is.capacityType == "" {
		m.Spec.ProviderID, m.Labels["eks.amazonaws.com/nodegroup"] = "aws:///zone-a/i-"+name, is.name
		return m
	}
	m.Spec.ProviderID, m.Finalizers, m.Annotations[doNotDisrupt] = "kwok://"+name, []string{"karpenter.sh/termination"}, "true"
	if len(is.machines) == 1 {
		m.Labels[gateKey] = "true"
	}
	maps.Copy(m.Labels, map[string]string{
		"karpenter.sh/nodepool": is.name, "karpenter.sh/capacity-type": is.capacityType, "karpenter.sh/registered": "true",
		"karpenter.sh/initialized": "true", "karpenter.kwok.sh/kwoknodeclass": "default",
	})
	m.claim = &snapshot.NodeClaim{Spec: is.pool.Spec.Template.Spec}
	m.claim.APIVersion, m.claim.Kind, m.claim.Name, m.claim.Finalizers = "karpenter.sh/v1", "NodeClaim", name, m.Finalizers
	m.claim.Status = snapshot.ClaimStatus{NodeName: name, ProviderID: m.Spec.ProviderID, Capacity: m.Status.Capacity, Allocatable: m.Status.Allocatable}
	for _, condition := range []string{"Launched", "Registered", "Initialized"} {
		m.claim.Status.Conditions = append(m.claim.Status.Conditions, snapshot.Condition{Type: condition, Status: "True", Reason: condition, LastTransitionTime: ago(3 * time.Hour)})
	}
	return m
}

func ago(d time.Duration) time.Time { return time.Now().Add(-d).UTC().Truncate(time.Second) }

func (is *island) addApp(name, cpu string, on ...*machine) *app {
	a := &app{namespace: is.name, name: name, on: on}
	a.template.Labels, a.template.Annotations, a.template.Spec = map[string]string{"app": name}, map[string]string{}, lab.PodSpec(cpu, "64Mi")
	a.template.Spec.NodeSelector = map[string]string{islandKey: is.name}
	a.template.Spec.Tolerations = []corev1.Toleration{{Key: islandKey, Value: is.name, Effect: corev1.TaintEffectNoSchedule}}
	is.apps = append(is.apps, a)
	return a
}

// addBudget adds a PDB of web's pods. rule is as "min 2" or "max 10%".
func (is *island) addBudget(rule string) *policyv1.PodDisruptionBudget {
	pdb := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: is.name, Name: fmt.Sprint("web-", len(is.budgets))}}
	pdb.Spec.Selector = lab.Selector("web")
	if kind, amount, _ := strings.Cut(rule, " "); kind == "min" {
		pdb.Spec.MinAvailable = new(intstr.Parse(amount))
	} else {
		pdb.Spec.MaxUnavailable = new(intstr.Parse(amount))
	}
	is.budgets = append(is.budgets, pdb)
	return pdb
}

// fill leaves the second node exactly so many millicores free.
func (is *island) fill(free int64) {
	used := int64(0)
	for _, a := range is.apps {
		for _, m := range a.on {
			if m == is.far {
				used += a.template.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
			}
		}
	}
	if rest := 3900 - used - free; rest > 0 {
		is.addApp(fmt.Sprint("filler-", len(is.apps)), resource.NewMilliQuantity(rest, resource.DecimalSI).String(), is.far)
	}
}

func custom(t *testing.T, object any) *unstructured.Unstructured {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		t.Fatal(err)
	}
	return &unstructured.Unstructured{Object: content}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// build creates the islands, and returns once the controllers have written every status.
// Pods come before their controllers, which adopt them: so each is on the node that was chosen for it.
func build(t *testing.T, c *lab.Cluster, islands []*island) {
	for _, is := range islands {
		c.Create(t, lab.Namespace(is.name))
		is.createMachines(t, c)
		for _, a := range is.apps {
			a.createPods(t, c)
		}
	}
	for _, is := range islands {
		for _, a := range is.apps {
			a.start(t, c)
		}
		for _, pdb := range is.budgets {
			c.Create(t, pdb)
		}
	}
	for _, is := range islands {
		c.Eventually(t, func(ctx context.Context) error { return is.settled(ctx, c) })
		for _, m := range is.machines {
			if m.claim != nil {
				patch := fmt.Appendf(nil, `{"status": {"lastPodEventTime": %q}}`, ago(m.quiet).Format(time.RFC3339))
				must(c.Dynamic.Resource(lab.NodeClaims).Patch(t.Context(), m.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status"))(t)
			}
		}
	}
}

// createMachines writes each claim with its status in one step. Without one, Karpenter would launch a node for it.
func (is *island) createMachines(t *testing.T, c *lab.Cluster) {
	if is.capacityType != "" {
		c.Create(t, custom(t, is.pool))
	}
	for _, m := range is.machines {
		objects := []lab.Object{m.Node}
		m.CreationTimestamp = metav1.NewTime(ago(3 * time.Hour))
		if m.claim != nil {
			m.claim.CreationTimestamp, m.claim.Labels, m.claim.Generation = m.CreationTimestamp, maps.Clone(m.Labels), 1
			delete(m.claim.Labels, gateKey)
			delete(m.claim.Labels, corev1.LabelHostname)
			objects = append(objects, custom(t, m.claim))
		}
		for _, o := range objects {
			if err := c.Put(t.Context(), o); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func (a *app) podName(i int) string { return fmt.Sprintf("%s-first-%d", a.name, i) }

func (a *app) hashed() corev1.PodTemplateSpec {
	template := *a.template.DeepCopy()
	template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = "first"
	return template
}

func (a *app) createPods(t *testing.T, c *lab.Cluster) {
	for i, m := range a.on {
		template := a.hashed()
		p := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		p.Namespace, p.Name, p.Spec.NodeName = a.namespace, a.podName(i), m.Name
		c.Create(t, p)
	}
}

func (a *app) start(t *testing.T, c *lab.Cluster) {
	for i := range a.on {
		c.WaitForPod(t, a.namespace, a.podName(i), lab.Running)
		status := `{"conditions": [{"type": "Ready", "status": "False"}]}`
		if a.finished {
			status = `{"phase": "Succeeded"}`
		}
		if a.finished || i >= len(a.on)-a.unready {
			must(c.Client.CoreV1().Pods(a.namespace).Patch(t.Context(), a.podName(i), types.StrategicMergePatchType, []byte(`{"status": `+status+`}`), metav1.PatchOptions{}, "status"))(t)
		}
	}
	if a.bare {
		return
	}
	template := a.hashed()
	d := lab.Deployment(a.namespace, a.name, int32(len(a.on)), a.template.Spec)
	d.Spec.Template = a.template
	c.Create(t, &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: a.namespace, Name: a.name + "-first", Labels: template.Labels},
		Spec:       appsv1.ReplicaSetSpec{Replicas: d.Spec.Replicas, Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
	})
	c.Eventually(t, func(ctx context.Context) error {
		set, err := c.Client.AppsV1().ReplicaSets(a.namespace).Get(ctx, a.name+"-first", metav1.GetOptions{})
		if err == nil && set.Status.Replicas != *d.Spec.Replicas {
			err = fmt.Errorf("ReplicaSet %s/%s has not adopted its pods", a.namespace, set.Name)
		}
		return err
	})
	c.Create(t, d)
}

func (is *island) settled(ctx context.Context, c *lab.Cluster) error {
	for _, a := range is.apps {
		if a.bare {
			continue
		}
		d, err := c.Client.AppsV1().Deployments(a.namespace).Get(ctx, a.name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if int(d.Status.UpdatedReplicas) != len(a.on) || int(d.Status.ReadyReplicas) != len(a.on)-a.unready || d.Status.ObservedGeneration == 0 {
			return fmt.Errorf("Deployment %s/%s is at %+v", a.namespace, a.name, d.Status)
		}
	}
	for _, want := range is.budgets {
		pdb, err := c.Client.PolicyV1().PodDisruptionBudgets(is.name).Get(ctx, want.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if pdb.Status.ObservedGeneration == 0 || int(pdb.Status.CurrentHealthy) != len(is.web.on)-is.web.unready {
			return fmt.Errorf("PodDisruptionBudget %s/%s is at %+v", is.name, pdb.Name, pdb.Status)
		}
	}
	return nil
}

// String returns the island's objects as JSON Lines.
func (is *island) String() string {
	objects := []any{is.pool}
	for _, m := range is.machines {
		objects = append(objects, m.Node, m.claim)
	}
	for _, a := range is.apps {
		for _, m := range a.on {
			p := &corev1.Pod{ObjectMeta: a.template.ObjectMeta, Spec: a.template.Spec}
			p.GenerateName, p.Spec.NodeName = a.name+"-", m.Name
			objects = append(objects, p)
		}
	}
	for _, pdb := range is.budgets {
		objects = append(objects, pdb)
	}
	var text strings.Builder
	for _, o := range objects {
		_ = json.NewEncoder(&text).Encode(o) // API types always encode.
	}
	return text.String()
}
