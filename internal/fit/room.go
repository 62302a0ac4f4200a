package fit

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"example.com/why-pending/internal/snapshot"
)

const anyAddress = "0.0.0.0"

func hostPorts(spec *snapshot.Spec, sidecars bool) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	add := func(c *corev1.Container) {
		for _, p := range c.Ports {
			if spec.HostNetwork {
				p.HostPort = cmp.Or(p.HostPort, p.ContainerPort)
			}
			if p.Protocol = cmp.Or(p.Protocol, corev1.ProtocolTCP); p.HostPort > 0 {
				ports = append(ports, p)
			}
		}
	}
	for i := range spec.InitContainers {
		if c := &spec.InitContainers[i]; sidecars && c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			add(c)
		}
	}
	for i := range spec.Containers {
		add(&spec.Containers[i])
	}
	return ports
}

func portsClash(a, b corev1.ContainerPort) bool {
	ipA, ipB := cmp.Or(a.HostIP, anyAddress), cmp.Or(b.HostIP, anyAddress)
	return a.HostPort == b.HostPort && a.Protocol == b.Protocol && (ipA == ipB || ipA == anyAddress || ipB == anyAddress)
}

func (c *Check) checkPorts(t *trial) bool {
	for _, want := range c.shape.ports {
		for _, p := range c.neighbours(t) {
			if slices.ContainsFunc(hostPorts(p.Spec, c.shape.sidecarPorts), func(held corev1.ContainerPort) bool { return portsClash(want, held) }) {
				if !fail(t, PortTaken{want, p}) {
					return false
				}
				break
			}
		}
	}
	return true
}

func (c *Check) checkResources(t *trial) bool {
	var used snapshot.Resources
	if !t.fresh {
		used = c.s.Used(t.node.Name)
	}
	for _, r := range c.shape.requests {
		allocatable := t.node.Allocatable[r.name]
		free := allocatable - used[r.name]
		for _, p := range t.guests {
			free -= p.Requests[r.name]
		}
		if c.ownPlace(t) {
			free += c.own.Requests[r.name]
		}
		if r.amount <= free || allocatable == 0 && c.devices.stands(r.name) {
			continue
		}
		if !fail(t, Shortfall{r.name, r.amount, free, allocatable}) {
			return false
		}
	}
	return true
}
