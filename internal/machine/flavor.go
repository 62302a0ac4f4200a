package machine

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Flavor is a build of Karpenter. Each has its own labels and its own estimate of a node.
type Flavor int

// The flavors. KarpenterAzure is also AKS Node Auto Provisioning.
const (
	KarpenterOther Flavor = iota
	KarpenterAWS
	KarpenterAutoMode
	KarpenterAzure
	KarpenterKwok
)

// Prefixes of the labels that describe a type.
const (
	awsPrefix      = "karpenter.k8s.aws/instance-"
	autoModePrefix = "eks.amazonaws.com/instance-"
	azurePrefix    = "karpenter.azure.com/sku-"
	aksPrefix      = "kubernetes.azure.com/sku-"
	kwokPrefix     = "karpenter.kwok.sh/instance-"
)

const (
	capacityTypeLabel = "karpenter.sh/capacity-type"
	nodePoolLabel     = "karpenter.sh/nodepool"
)

// FlavorOf returns the flavor whose node class has this API group or apiVersion.
func FlavorOf(group string) Flavor {
	switch group, _, _ = strings.Cut(group, "/"); group {
	case "karpenter.k8s.aws":
		return KarpenterAWS
	case "eks.amazonaws.com":
		return KarpenterAutoMode
	case "karpenter.azure.com":
		return KarpenterAzure
	case "karpenter.kwok.sh":
		return KarpenterKwok
	}
	return KarpenterOther
}

// Cloud returns the cloud that f launches machines in.
func (f Flavor) Cloud() Cloud {
	switch f {
	case KarpenterAWS, KarpenterAutoMode:
		return AWS
	case KarpenterAzure:
		return Azure
	default:
		return ""
	}
}

// Platform returns the formula by which f estimates a node.
func (f Flavor) Platform() Platform {
	switch f {
	case KarpenterAWS:
		return PlatformKarpenterAWS
	case KarpenterAutoMode:
		return PlatformAutoMode
	case KarpenterAzure:
		return PlatformNAP
	case KarpenterKwok:
		return PlatformKwok
	default:
		return PlatformOther
	}
}

var coreLabels = []string{
	corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelInstanceTypeStable, corev1.LabelArchStable,
	corev1.LabelOSStable, corev1.LabelWindowsBuild, capacityTypeLabel, nodePoolLabel,
}

var ec2Labels = []string{
	"category", "family", "generation", "size", "cpu", "cpu-manufacturer", "cpu-sustained-clock-speed-mhz", "memory",
	"hypervisor", "encryption-in-transit-supported", "local-nvme", "ebs-bandwidth", "network-bandwidth",
	"gpu-name", "gpu-manufacturer", "gpu-count", "gpu-memory",
	"accelerator-name", "accelerator-manufacturer", "accelerator-count", "capability-flex", "tenancy",
}

var reservationLabels = []string{"capacity-reservation-id", "capacity-reservation-type", "capacity-reservation-interruptible"}

var providerLabels = map[Flavor][]string{
	KarpenterAWS: slices.Concat(
		prefixed(awsPrefix, ec2Labels...), prefixed("karpenter.k8s.aws/", reservationLabels...),
		prefixed("karpenter.k8s.aws/placement-group-", "id", "partition"), []string{"topology.k8s.aws/zone-id"}),
	KarpenterAutoMode: slices.Concat(
		prefixed(autoModePrefix, ec2Labels...), prefixed("eks.amazonaws.com/", reservationLabels...),
		[]string{"topology.k8s.aws/zone-id", "eks.amazonaws.com/compute-type"}),
	KarpenterAzure: slices.Concat(
		prefixed(azurePrefix, "name", "family", "series", "version", "cpu", "memory", "gpu-name", "gpu-manufacturer", "gpu-count",
			"networking-accelerated", "storage-premium-capable", "storage-ephemeralos-maxsize", "storage-ultra-ssd"),
		prefixed(aksPrefix, "cpu", "memory"), []string{"karpenter.azure.com/placement-scope"},
		prefixed("kubernetes.azure.com/", "cluster", "mode", "scalesetpriority", "priority", "os-sku", "fips_enabled")),
	KarpenterKwok: prefixed(kwokPrefix, "size", "family", "cpu", "memory"),
}

func prefixed(prefix string, names ...string) []string {
	out := make([]string, len(names))
	for i, name := range names {
		out[i] = prefix + name
	}
	return out
}

// WellKnown reports whether f sets this label by itself, so that a pod may ask
// for it though the NodePool is silent on it. For KarpenterOther it knows only
// the labels common to all flavors. Beta keys must be renamed first.
func (f Flavor) WellKnown(key string) bool {
	return slices.Contains(coreLabels, key) || slices.Contains(providerLabels[f], key)
}

// WellKnownLabels returns every key that is WellKnown, sorted.
func (f Flavor) WellKnownLabels() []string {
	return slices.Sorted(slices.Values(slices.Concat(coreLabels, providerLabels[f])))
}

// describesType reports whether all nodes of a type have the same value for this label.
func describesType(key string) bool {
	if strings.HasSuffix(key, "-tenancy") || strings.HasSuffix(key, "-ultra-ssd") {
		return false
	}
	return slices.ContainsFunc([]string{awsPrefix, autoModePrefix, azurePrefix, aksPrefix, kwokPrefix}, func(prefix string) bool {
		return strings.HasPrefix(key, prefix)
	})
}

// Excludes returns why f never launches t, as a clause such as "it has fewer
// than 2 vCPUs", or "" if it may. A type that f has launched is never excluded.
func (f Flavor) Excludes(t *Type) string {
	if slices.ContainsFunc(t.Nodes, func(n Node) bool { return n.Claim }) {
		return ""
	}
	switch {
	case f.Cloud() != "" && t.Cloud != f.Cloud():
		return "it is a type of another cloud"
	case f.Cloud() != "" && t.retired():
		return "the cloud has retired it"
	case f == KarpenterAzure:
		return azureExcludes(t)
	case f == KarpenterAWS, f == KarpenterAutoMode:
		return awsExcludes(t, f == KarpenterAutoMode)
	}
	return ""
}
