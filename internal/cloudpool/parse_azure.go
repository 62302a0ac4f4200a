package cloudpool

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"example.com/why-pending/internal/snapshot"
)

type aksCluster struct {
	ID, Name, ResourceGroup, Location string
	AgentPoolProfiles                 []aksPool
	// AutoScalerProfile has strings, booleans and nulls.
	AutoScalerProfile map[string]json.RawMessage
}

var capitalRE = regexp.MustCompile(`[A-Z]`)

func (c aksCluster) pools() ([]snapshot.CloudPool, error) {
	cluster := snapshot.CloudCluster{Name: c.Name, ResourceGroup: c.ResourceGroup, Account: PathPart(c.ID, "subscriptions"), Location: c.Location}
	for name, raw := range c.AutoScalerProfile {
		if value := strings.Trim(string(raw), `"`); value != "null" && value != "" {
			flag := strings.ToLower(capitalRE.ReplaceAllString(name, "-$0"))
			cluster.Profile = union(cluster.Profile, map[string]string{flag: value})
		}
	}
	pools, err := all(c.AgentPoolProfiles)
	for i := range pools {
		pools[i].Cluster = cluster
	}
	return pools, err
}

type aksPool struct {
	ID, Name, ResourceGroup, VMSize, Mode, OSType, ScaleSetPriority string
	EnableAutoScaling                                               bool
	MinCount, MaxCount, MaxPods                                     int
	Count                                                           *int
	AvailabilityZones, NodeTaints                                   []string
	NodeLabels                                                      map[string]string
	PowerState                                                      struct{ Code string }
}

func (p aksPool) pools() ([]snapshot.CloudPool, error) {
	out := snapshot.CloudPool{
		Kind: snapshot.PoolAKS, Name: p.Name, Autoscaled: p.EnableAutoScaling, Min: p.MinCount, Max: p.MaxCount, Count: p.Count,
		MachineTypes: known(p.VMSize), MaxPods: p.MaxPods, Zones: known(p.AvailabilityZones...),
		Cluster: snapshot.CloudCluster{
			Name: PathPart(p.ID, "managedClusters"), Account: PathPart(p.ID, "subscriptions"),
			ResourceGroup: cmp.Or(p.ResourceGroup, PathPart(p.ID, "resourceGroups")),
		},
	}
	implied := map[string]string{"kubernetes.azure.com/mode": strings.ToLower(p.Mode), osLabel: strings.ToLower(p.OSType)}
	var taints []cloudTaint
	for _, text := range p.NodeTaints {
		taints = append(taints, splitTaint(text))
	}
	if p.ScaleSetPriority == "Spot" {
		implied[aksPriorityLabel] = "spot"
		if !strings.Contains(strings.Join(p.NodeTaints, " "), aksPriorityLabel) {
			taints = append(taints, cloudTaint{aksPriorityLabel, "spot", "NoSchedule"})
		}
	}
	if p.PowerState.Code == "Stopped" {
		out.Frozen = "is stopped"
	}
	var err error
	out.Shape.Labels = withLabels(p.NodeLabels, implied)
	out.Shape.Taints, err = taintsOf(p.Name, taints)
	return []snapshot.CloudPool{out}, err
}
