package cloudpool

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/why-pending/internal/change"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
)

// A Sibling is a new pool modelled on an existing one.
type Sibling struct {
	MachineType string
	// Zone pins it to one zone. If empty, it spans those of its model.
	Zone string
	// Labels are added to the model's own.
	Labels map[string]string
	// Max is its maximum size. Its minimum is zero.
	Max int
	// Fixed gives it Max nodes at once, for a cluster where no autoscaler would add them.
	Fixed bool
}

// Add creates a pool with the labels and taints that people gave p, and another machine type or zone.
func (p *Pool) Add(sibling Sibling, tradeoff string) change.Change {
	planned := snapshot.CloudPool{
		Kind: p.Kind, Name: p.siblingName(sibling), Autoscaled: true, Max: sibling.Max, Count: new(0),
		MachineTypes: []string{sibling.MachineType}, Zones: p.Zones(), Shape: p.shape(),
	}
	planned.Shape.Labels = union(planned.Shape.Labels, sibling.Labels)
	where, unit := "", ""
	if sibling.Zone != "" {
		planned.Zones, where = []string{sibling.Zone}, " in "+sibling.Zone
	} else if p.Kind == snapshot.PoolGKE && len(planned.Zones) > 1 {
		unit = " per zone"
	}
	if p.Kind == snapshot.PoolASG {
		planned.Kind = snapshot.PoolEKS
	}
	if planned.Kind == snapshot.PoolEKS && len(planned.Shape.Taints) > 0 {
		planned.Shape.Taints = nil
		tradeoff += " eksctl takes taints only from a file, so the new pool has none."
	}
	if planned.Kind == snapshot.PoolEKS {
		tradeoff += " eksctl returns once the pool is up, in some minutes."
	}
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(sibling.Labels)) {
		labels = append(labels, key+"="+sibling.Labels[key])
	}
	if len(labels) > 0 {
		where += " labelled " + words.List(labels, 3)
	}
	size := words.Count(sibling.Max, sibling.MachineType+" node")
	if !sibling.Fixed {
		size = "up to " + size
	}
	summary := fmt.Sprintf("Add a pool of %s%s%s", size, unit, where)
	c := ClusterOf(p.s)
	do, undo := c.create(&planned, sibling)
	return c.changeOf(summary, tradeoff, do, undo, plan(planned))
}

func (c Cluster) create(p *snapshot.CloudPool, sibling Sibling) (do, undo line) {
	var labels, taints, zones []string
	for _, key := range slices.Sorted(maps.Keys(p.Shape.Labels)) {
		if !IsCloudKey(key) {
			labels = append(labels, key+"="+p.Shape.Labels[key])
		}
	}
	for _, t := range p.Shape.Taints {
		if !IsCloudKey(t.Key) {
			taints = append(taints, t.Key+"="+t.Value+":"+string(t.Effect))
		}
	}
	machineType, most, spot := p.MachineTypes[0], strconv.Itoa(p.Max), isSpot(p.Shape.Labels)
	switch p.Kind {
	case snapshot.PoolAKS:
		for _, z := range p.Zones {
			zones = append(zones, z[strings.LastIndexByte(z, '-')+1:])
		}
		do = c.azPool("add", p.Name).with("--node-vm-size", machineType).when(sibling.Fixed, "--node-count", most).
			when(!sibling.Fixed, "--enable-cluster-autoscaler", "--node-count", "0", "--min-count", "0", "--max-count", most).
			list("--zones", zones).list("--labels", labels).optional("--node-taints", strings.Join(taints, ",")).
			when(spot, "--priority", "Spot").when(p.Shape.Labels[osLabel] == "windows", "--os-type", "Windows")
		return do, c.azPool("delete", p.Name)
	case snapshot.PoolGKE:
		do = c.gcloudPool("create", p.Name).with("--machine-type", machineType).when(sibling.Fixed, "--num-nodes", most).
			when(!sibling.Fixed, "--enable-autoscaling", "--num-nodes", "0", "--min-nodes", "0", "--max-nodes", most).
			optional("--node-locations", strings.Join(p.Zones, ",")).optional("--node-labels", strings.Join(labels, ",")).
			optional("--node-taints", strings.Join(taints, ",")).when(spot, "--spot")
		return do, c.gcloudPool("delete", p.Name)
	case snapshot.PoolEKS:
		eksctl := func(verb string) line {
			return line{"eksctl", verb, "nodegroup", "--cluster", c.Name, "--name", p.Name}.optional("--region", c.Location)
		}
		// It starts with a node, from which the autoscaler learns the labels that no tag tells it.
		do = eksctl("create").with("--node-type", machineType).when(sibling.Fixed, "--nodes", most).
			when(!sibling.Fixed, "--nodes", "1", "--nodes-min", "0", "--nodes-max", most).
			optional("--node-zones", sibling.Zone).optional("--node-labels", strings.Join(labels, ",")).when(spot, "--spot")
		return do, eksctl("delete")
	default:
		return nil, nil
	}
}

func (l line) list(flag string, values []string) line {
	return l.when(len(values) > 0, flag).with(values...)
}

func (l line) when(condition bool, words ...string) line {
	if !condition {
		return l
	}
	return l.with(words...)
}

// The labels that tell a spot machine.
const (
	aksPriorityLabel = "kubernetes.azure.com/scalesetpriority"
	eksCapacityLabel = "eks.amazonaws.com/capacityType"
	gkeSpotLabel     = "cloud.google.com/gke-spot"
	osLabel          = "kubernetes.io/os"
)

func isSpot(labels map[string]string) bool {
	return labels[aksPriorityLabel] == "spot" || labels[eksCapacityLabel] == "SPOT" || labels[gkeSpotLabel] == "true"
}

var cloudKeyRE = regexp.MustCompile(`(^|\.)(kubernetes\.io|k8s\.io|azure\.com|amazonaws\.com|aws\.com|k8s\.aws|eksctl\.io|google\.com|gke\.io|x-k8s\.io|nvidia\.com)/|^(agentpool|storageprofile|storagetier|accelerator)$`)

// IsCloudKey reports whether the cloud or an agent sets a label or taint, so that a command must not.
func IsCloudKey(key string) bool { return cloudKeyRE.MatchString(key) }

// shape returns the labels and taints that a sibling would share with the pool.
func (p *Pool) shape() snapshot.NodeShape {
	var shape snapshot.NodeShape
	if len(p.Nodes) > 0 {
		blank := Blank(p.Nodes[0], nil)
		shape = snapshot.NodeShape{Labels: blank.Labels, Taints: blank.Spec.Taints}
	} else if p.Given != nil {
		shape = snapshot.NodeShape{Labels: maps.Clone(p.Given.Shape.Labels), Taints: p.Given.Shape.Taints}
	}
	maps.DeleteFunc(shape.Labels, func(key, _ string) bool {
		return IsCloudKey(key) && !slices.Contains([]string{aksPriorityLabel, eksCapacityLabel, gkeSpotLabel, osLabel}, key)
	})
	return shape
}

var notNameRE = regexp.MustCompile(`[^a-z0-9]`)

// siblingName returns an unused name that the cloud accepts: AKS allows twelve letters and digits, and six on Windows.
func (p *Pool) siblingName(sibling Sibling) string {
	length := 12
	if p.shape().Labels[osLabel] == "windows" {
		length = 6
	}
	type key struct{}
	taken := maps.Clone(snapshot.Memo(p.s, key{}, func(built *snapshot.Snapshot) map[string]bool {
		names := map[string]bool{}
		for _, n := range built.Nodes.All() {
			names[NameOf(n)] = true
		}
		return names
	}))
	for i := range p.s.CloudPools {
		taken[p.s.CloudPools[i].Name] = true
	}
	stem, mark := cmp.Or(notNameRE.ReplaceAllString(strings.ToLower(p.Name), ""), "pool"), ""
	if zone := sibling.Zone; zone != "" {
		mark = "z" + zone[len(zone)-1:]
	}
	if p.Kind != snapshot.PoolAKS {
		stem, length = cmp.Or(strings.Trim(notNameRE.ReplaceAllString(strings.ToLower(p.Name), "-"), "-"), "pool")+"-", 40
	}
	for i := 1; ; i++ {
		suffix := mark
		if i > 1 {
			suffix += strconv.Itoa(i)
		}
		if name := stem[:min(len(stem), max(1, length-len(suffix)))] + suffix; suffix != "" && !taken[name] {
			return name
		}
	}
}
