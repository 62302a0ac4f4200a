package machine

import (
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// kwokRecord is an entry of the instance types file of Karpenter's kwok provider.
type kwokRecord struct {
	Name, Architecture string
	OperatingSystems   []string
	Resources          corev1.ResourceList
	Offerings          []kwokOffering
}

// kwokOffering has no Available field, because the provider overwrites it with true.
type kwokOffering struct {
	Price        float64
	Requirements []corev1.NodeSelectorRequirement
}

// kwokSize finds the size in a name that follows AWS's pattern.
var kwokSize = regexp.MustCompile(`^\w+\.(nano|micro|small|medium|large|\d*xlarge|metal)$`)

func (r *kwokRecord) types() ([]Type, error) {
	cpu, memory := r.Resources.Cpu(), r.Resources.Memory()
	_, hasCPU := r.Resources[corev1.ResourceCPU]
	_, hasMemory := r.Resources[corev1.ResourceMemory]
	if r.Name == "" || !hasCPU || !hasMemory {
		return nil, fmt.Errorf("kwok instance type %q needs a name, resources.cpu and resources.memory", r.Name)
	}
	if cpu.IsZero() || memory.IsZero() {
		return nil, nil // the provider's own example has such types, and can launch none of them
	}
	size, family := cpu.String(), string([]rune(r.Name)[0])
	if match := kwokSize.FindStringSubmatch(r.Name); match != nil {
		size = match[1]
	}
	if i := strings.IndexAny(r.Name, ".-"); i >= 0 {
		family = r.Name[:i]
	}
	t := Type{
		Name: r.Name, Arch: r.Architecture, VCPU: int(cpu.Value()), MemoryMiB: int(memory.Value() / mib),
		Resources: union(corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")}, r.Resources),
		Overhead:  corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("10Mi")},
		Labels: map[string]string{
			kwokPrefix + "size": size, kwokPrefix + "family": family,
			kwokPrefix + "cpu": cpu.String(), kwokPrefix + "memory": memory.String(),
		},
	}
	if len(r.OperatingSystems) == 1 {
		t.Labels[corev1.LabelOSStable] = r.OperatingSystems[0]
	}
	for _, o := range r.Offerings {
		for _, zone := range o.values(corev1.LabelTopologyZone) {
			for _, capacityType := range o.values(capacityTypeLabel) {
				t.Offerings = append(t.Offerings, Offering{Zone: zone, CapacityType: capacityType, Price: o.Price})
			}
		}
	}
	return []Type{t}, nil
}

// values returns what the offering allows for key: one empty value if it allows any.
func (o kwokOffering) values(key string) []string {
	for _, r := range o.Requirements {
		if r.Key == key && r.Operator == corev1.NodeSelectorOpIn {
			return r.Values
		}
	}
	return []string{""}
}
