package stage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/why-pending/internal/admit"
	"example.com/why-pending/internal/change"
	"example.com/why-pending/internal/signal"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/rules"
)

// imageOf returns the image of a pod's container, or "".
func imageOf(pod *snapshot.Pod, container string) string {
	for c := range admit.Containers(&pod.Spec.PodSpec) {
		if c.Name == container {
			return c.Image
		}
	}
	return ""
}

// registryOf returns the host that an image is pulled from.
func registryOf(image string) string {
	if host, _, ok := strings.Cut(image, "/"); ok && strings.ContainsAny(host, ".:") {
		return host
	}
	return "docker.io"
}

// image reports an image that cannot be pulled. Before 1.32 the status says only that the kubelet backs off, and an event has the error.
func (k *start) image(f *failure) *draft {
	f.Container = cmp.Or(f.Container, containerOf(f.event))
	image := cmp.Or(imageOf(k.pod, f.Container), f.Image)
	for _, e := range slices.Backward(k.events) {
		if !f.current || !strings.Contains(e.Message, `"`+image+`"`) {
			continue
		}
		if e.Reason == "Pulled" && strings.HasPrefix(e.Message, "Successfully") && k.s.Age(e.Last) < moment {
			return nil // the status has yet to catch up
		}
		if parsed, ok := signal.ParseKubelet(e.Reason, e.Message); ok && strings.Contains(e.Message, "Failed to pull") {
			if f.Problem == signal.ImageFailed && f.reason != "ErrImageNeverPull" {
				f.Problem, f.message, f.event = parsed.Problem, e.Message, e
			}
			break
		}
	}
	registry, what := registryOf(image), strings.TrimSpace("image "+image)
	if slices.ContainsFunc(k.pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == f.Container }) {
		what += " of init container " + f.Container
	}
	d := found(rules.ImagePull, certainIf(f.current), "cannot pull "+cmp.Or(image, "its image"), "The %s cannot be pulled:", what)
	back := k.previousImage(f.Container, image)
	switch f.Problem {
	case signal.ImageNotFound:
		return d.say("%s has no such repository or tag.", registry).offer(back...).advise("Push %s, or correct the name in %s", image, title(source(k.s, k.pod)))
	case signal.ImageInvalidName:
		return d.say("that is not a valid image name.").offer(back...).advise("Correct the image of container %s in %s", f.Container, title(source(k.s, k.pod)))
	case signal.ImageDenied:
		d.say("%s refuses access.", registry).note("Some registries say the same of a repository that does not exist, so check the name too.")
		if e := lastEvent(k.events, "FailedToRetrieveImagePullSecret"); e != nil {
			return d.quote(k.s, e).advise("Create the missing image pull Secret in namespace %s", k.pod.Namespace).offer(back...)
		}
		return d.advise("Give the pod an imagePullSecret for %s, or give the nodes' identity the right to pull from it", registry).offer(back...)
	case signal.ImageRateLimited:
		return d.say("the rate of pulls from %s is limited.", registry).advise("Pull from %s with credentials, or through a mirror; the kubelet retries every 5 minutes", registry)
	case signal.ImageUnreachable:
		return d.say("the node cannot reach %s (%s).", registry, innermost(f.message)).
			advise("Check the name %s, and the node's DNS, route and certificates for it", registry).offer(back...)
	case signal.ImageWrongPlatform:
		return k.wrongPlatform(d, image).offer(back...)
	}
	switch {
	case containsAny(f.reason+f.message, "NeverPull", "policy of Never"):
		return d.say("imagePullPolicy is Never, and the node does not have it.").advise("Load %s onto the nodes, or set imagePullPolicy to IfNotPresent", image)
	case strings.Contains(f.message, "no space left"):
		return d.say("the node's disk is full.").offer(k.move("Free or enlarge the disk of " + k.pod.NodeName)...)
	case f.message == "" || strings.HasSuffix(strings.TrimSpace(f.message), `"`) && strings.HasPrefix(f.message, "Back-off"):
		k.lacks(k.s, snapshot.KindEvent, k.pod.Namespace)
		d.say("the kubelet is backing off, and no event still gives the error.")
	default:
		d.say("%s.", innermost(f.message))
	}
	return d.advise("Try to pull %s yourself, to see what %s says", cmp.Or(image, "the image"), registry).offer(back...)
}

func (k *start) wrongPlatform(d *draft, image string) *draft {
	if k.node == nil || k.node.Labels[corev1.LabelArchStable] == "" {
		return d.say("it is not built for the node's platform.").advise("Build %s for the node's platform too", image)
	}
	arch := k.node.Labels[corev1.LabelArchStable]
	platform := cmp.Or(k.node.Labels[corev1.LabelOSStable], "linux") + "/" + arch
	d.say("it is not built for %s, the platform of node %s.", platform, k.node.Name)
	for _, n := range k.s.Nodes.All() {
		if other := n.Labels[corev1.LabelArchStable]; other != "" && other != arch {
			d.offer(change.Change{
				Summary: fmt.Sprintf("Keep %s to %s nodes", title(source(k.s, k.pod)), other), Tradeoff: "It can no longer use the " + arch + " nodes.",
				Unchecked: "the image's platforms cannot be seen from the cluster",
				Steps: []change.Step{change.Pods{Of: k.pod, Edit: func(t *corev1.PodTemplateSpec) {
					if t.Spec.NodeSelector == nil {
						t.Spec.NodeSelector = map[string]string{}
					}
					t.Spec.NodeSelector[corev1.LabelArchStable] = other
				}}},
			})
			break
		}
	}
	return d.advise("Build %s for %s too", image, platform)
}

// previousImage returns the change that goes back to the image with which another pod of the workload runs, if one does.
func (k *start) previousImage(container, image string) []change.Change {
	w := k.s.WorkloadOf(k.pod)
	if w == nil {
		return nil
	}
	for _, p := range k.s.PodsOf(w) {
		if old := imageOf(p, container); p.Ready && old != "" && old != image {
			return []change.Change{{
				Summary: fmt.Sprintf("Go back to %s, which %s runs", old, p.Name), Tradeoff: "The new version is not rolled out.",
				Unchecked: "the registry cannot be seen from the cluster",
				Steps: []change.Step{change.Pods{Of: k.pod, Edit: func(t *corev1.PodTemplateSpec) {
					for c := range admit.Containers(&t.Spec) {
						if c.Name == container {
							c.Image = old
						}
					}
				}}},
			}}
		}
	}
	return nil
}
