package stage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/why-pending/internal/signal"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// config reports a ConfigMap, a Secret or a setting that keeps a container from being created.
func (k *start) config(f failure) *draft {
	who, owner := "It", title(source(k.s, k.pod))
	if name := cmp.Or(f.Container, containerOf(f.event)); name != "" {
		who = "Container " + name
	} else if f.Volume != "" {
		who = "Its volume " + f.Volume
	}
	object := strings.TrimSpace(f.ObjectKind + " " + f.ObjectName)
	var configMap *corev1.ConfigMap
	if f.ObjectKind == string(snapshot.KindConfigMap) {
		configMap = k.s.ConfigMaps.Get(k.pod.Namespace, f.ObjectName)
	}
	var d *draft
	switch f.Problem {
	case signal.MissingObject:
		if configMap != nil {
			return k.mended(configMap, "exists now")
		}
		d = found(rules.ContainerConfig, certainIf(f.current), "no "+object, "%s needs %s, which does not exist in %s.", who, object, k.pod.Namespace)
		if near := nearest(f.ObjectName, names(k.s.ConfigMaps.In(k.pod.Namespace))); near != "" && f.ObjectKind == string(snapshot.KindConfigMap) {
			d.say("Did you mean %s?", near).advise("Name ConfigMap %s instead in %s", near, owner)
		}
		d.advise("Create %s in namespace %s; the pod then starts by itself", object, k.pod.Namespace)
	case signal.MissingKey:
		if f.ObjectName == "" {
			object = "its ConfigMap or Secret"
		}
		d = found(rules.ContainerConfig, certainIf(f.current), "no key "+f.Key+" in "+object, "%s needs the key %s, which %s does not have.", who, f.Key, object)
		if configMap != nil {
			if _, has := configMap.Data[f.Key]; has {
				return k.mended(configMap, "has the key "+f.Key+" now")
			}
			keys := slices.Sorted(maps.Keys(configMap.Data))
			d.cite(configMap, "has the keys %s", cmp.Or(words.List(keys, 6), "none"))
			if near := nearest(f.Key, keys); near != "" {
				d.say("Did you mean %s?", near).advise("Name the key %s instead in %s", near, owner)
			}
		}
		d.advise("Add the key %s to %s, or correct the key in %s", f.Key, object, owner)
	default:
		d = found(rules.ContainerConfig, certainIf(f.current), "a container cannot be created", "%s cannot be started: %s.", who, innermost(cmp.Or(f.message, f.reason)))
		if containsAny(f.message, "runAsNonRoot", "non-root") {
			return d.advise("Set securityContext.runAsUser in %s to a numeric, non-root user that the image can run as", owner)
		}
		return d.advise("Correct that setting in %s", owner)
	}
	if f.ObjectName != "" {
		d.about(snapshot.Ref{Kind: snapshot.Kind(f.ObjectKind), Namespace: k.pod.Namespace, Name: f.ObjectName})
	}
	return d
}

// mended describes a pod whose missing object has come since the kubelet last tried.
func (k *start) mended(obj snapshot.Object, fact string) *draft {
	return found(rules.Starting, rules.Likely, title(obj)+" "+fact, "%s %s, and the kubelet tries again within 2 minutes.", title(obj), fact).cite(obj, "%s", fact)
}

// sidecarUp reports whether an init container is a sidecar that has started, so that the next ones may.
func (k *start) sidecarUp(c corev1.ContainerStatus) bool {
	return c.State.Running != nil && (c.Started == nil || *c.Started) && slices.ContainsFunc(k.pod.Spec.InitContainers, func(spec corev1.Container) bool {
		return spec.Name == c.Name && spec.RestartPolicy != nil && *spec.RestartPolicy == corev1.ContainerRestartPolicyAlways
	})
}

// initFails reports an init container that has failed and not succeeded since.
func (k *start) initFails(c corev1.ContainerStatus) *draft {
	ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
	looping := c.State.Waiting != nil && c.State.Waiting.Reason == "CrashLoopBackOff"
	if k.sidecarUp(c) || !looping && (ended == nil || ended.ExitCode == 0) {
		return nil
	}
	how := "keeps failing"
	if ended != nil {
		how = describeExit(k.pod, c.Name, ended)
	}
	if c.RestartCount > 0 {
		how += ", and was restarted " + words.Count(int(c.RestartCount), "time")
	}
	d := k.initFailing(c.Name, certainIf(c.State.Running == nil), how, c.State.Terminated == nil)
	if ended != nil && ended.Reason == "OOMKilled" {
		d.Changes = nil
		d.advise("Raise the memory limit of init container %s in %s", c.Name, title(source(k.s, k.pod)))
	}
	return d.cite(k.pod, "has init container %s %s", c.Name, describeState(c.State))
}

func (k *start) initFailing(name string, confidence rules.Confidence, how string, previous bool) *draft {
	k.wantLog(k.pod, name, previous)
	return found(rules.InitContainer, confidence, "init container "+name+" fails", "Its init container %s %s. The other containers wait for it.", name, how).
		advise("Read the log of init container %s, and fix what it reports", name)
}

// wantLog says how to read a container's log, which alone tells why it fails.
func (a *Answer) wantLog(pod *snapshot.Pod, container string, previous bool) {
	args := []string{"logs", pod.Name}
	if container != "" {
		args = append(args, "-c", container)
	}
	if previous {
		args = append(args, "--previous")
	}
	a.Missing = append(a.Missing, rules.Missing{What: "the log of " + cmp.Or(container, pod.Name), Why: "not read", How: "it should say why the container fails", Command: kubectl(pod.Namespace, args...)})
}

// slowInit reports an init container that runs and does not end, or a sidecar that does not pass its startup probe.
func (k *start) slowInit() *draft {
	for _, c := range k.status.InitContainerStatuses {
		running := c.State.Running
		if running == nil || k.sidecarUp(c) || running.StartedAt.IsZero() || k.s.Age(running.StartedAt.Time) < slowStart {
			continue
		}
		how := fmt.Sprintf("has run for %s without finishing, so it may be waiting for something", words.Duration(k.s.Age(running.StartedAt.Time)))
		return k.initFailing(c.Name, rules.Likely, how, false).cite(k.pod, "has init container %s running", c.Name).quote(k.s, lastEvent(k.events, "Unhealthy"))
	}
	return nil
}

// describeExit says, as a predicate, how a container ended.
func describeExit(pod *snapshot.Pod, container string, ended *corev1.ContainerStateTerminated) string {
	if ended.Reason != "OOMKilled" {
		return fmt.Sprintf("exits with code %d", ended.ExitCode)
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if limit, set := c.Resources.Limits[corev1.ResourceMemory]; set && c.Name == container {
			return "is OOMKilled at its memory limit of " + limit.String()
		}
	}
	return "is OOMKilled"
}

func describeState(state corev1.ContainerState) string {
	switch {
	case state.Waiting != nil:
		return "waiting with " + state.Waiting.Reason
	case state.Terminated != nil:
		return "terminated with " + cmp.Or(state.Terminated.Reason, "Error")
	}
	return "running"
}
