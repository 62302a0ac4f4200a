package machine

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// azureSKU is an entry of az vm list-skus.
type azureSKU struct {
	ResourceType, Name string
	Capabilities       []struct{ Name, Value string }
	LocationInfo       []struct {
		Location string
		Zones    []string
	}
	Restrictions []struct {
		Type, ReasonCode string
		Values           []string
		RestrictionInfo  struct{ Locations, Zones []string }
	}
}

// azureNoZone is the zone label of a machine that is in no availability zone.
const azureNoZone = "0"

func (r *azureSKU) capability(name string) string {
	for _, c := range r.Capabilities {
		if strings.EqualFold(c.Name, name) {
			return c.Value
		}
	}
	return ""
}

func (r *azureSKU) types() ([]Type, error) {
	if r.ResourceType != "" && !strings.EqualFold(r.ResourceType, "virtualMachines") {
		return nil, nil
	}
	figures := map[string]float64{}
	for _, name := range []string{"vCPUs", "vCPUsAvailable", "MemoryGB", "GPUs"} {
		if value := r.capability(name); value != "" {
			f, err := strconv.ParseFloat(value, 64)
			if err != nil || !(f >= 0 && f < maxFigure) {
				return nil, fmt.Errorf("%s: capability %s is %q, not a size", r.Name, name, value)
			}
			figures[name] = f
		}
	}
	t := Type{
		Name: r.Name, Cloud: Azure,
		VCPU:      int(cmp.Or(figures["vCPUsAvailable"], figures["vCPUs"])),
		MemoryMiB: int(figures["MemoryGB"] * 1024),
		GPUs:      int(math.Ceil(figures["GPUs"])),
		Arch:      kubeArch(r.capability("CpuArchitectureType")),
		Offerings: r.offerings(),
	}
	for capability, label := range map[string]string{"PremiumIO": "storage-premium-capable", "AcceleratedNetworkingEnabled": "networking-accelerated"} {
		if value := r.capability(capability); value != "" {
			t.Labels = union(t.Labels, map[string]string{azurePrefix + label: strings.ToLower(value)})
		}
	}
	return []Type{t}, nil
}

func (r *azureSKU) offerings() []Offering {
	capacityType := ""
	if strings.EqualFold(r.capability("LowPriorityCapable"), "false") {
		capacityType = OnDemand
	}
	var offerings []Offering
	for _, info := range r.LocationInfo {
		region, open := strings.ToLower(info.Location), false
		add := func(zone, label string) {
			reason := r.restriction(region, zone)
			open = open || reason == ""
			offerings = append(offerings, Offering{Region: region, Zone: label, CapacityType: capacityType, Unavailable: reason != "", Reason: reason})
		}
		for _, zone := range slices.Sorted(slices.Values(info.Zones)) {
			add(zone, region+"-"+zone)
		}
		// A size that no zone offers may still be had outside the zones.
		if !open {
			add(azureNoZone, azureNoZone)
		}
	}
	return offerings
}

// restriction returns the reason why the size is barred from a zone, or "".
func (r *azureSKU) restriction(region, zone string) string {
	for _, x := range r.Restrictions {
		here := slices.ContainsFunc(slices.Concat(x.Values, x.RestrictionInfo.Locations), func(l string) bool { return strings.EqualFold(l, region) })
		if here && (strings.EqualFold(x.Type, "Location") || slices.Contains(x.RestrictionInfo.Zones, zone)) {
			return cmp.Or(x.ReasonCode, "restricted")
		}
	}
	return ""
}

// azureVMSize is an entry of az vm list-sizes.
type azureVMSize struct {
	Name                      string
	NumberOfCores, MemoryInMB int
}

func (r *azureVMSize) types() ([]Type, error) {
	t := Type{Name: r.Name, Cloud: Azure, VCPU: r.NumberOfCores, MemoryMiB: r.MemoryInMB, Arch: amd64}
	size := parseAzureSize(r.Name)
	// numberOfCores counts the vCPUs that a constrained size has switched off, too.
	t.VCPU = cmp.Or(size.usable, t.VCPU)
	switch {
	case strings.HasPrefix(size.family, "N"):
		t.Arch = "" // a GPU size on Arm does not say so in its name
	case strings.Contains(size.features, "p"):
		t.Arch = arm64
	}
	return []Type{t}, nil
}
