package live

import (
	"regexp"
	"slices"
	"strings"

	"example.com/why-pending/internal/snapshot"
)

var notFound = regexp.MustCompile(`(?i)\b(configmap|serviceaccount) "([a-z0-9.-]+)" not found`)

// mentioned asks for the ConfigMaps and ServiceAccounts that messages call missing, to see if they still are.
func (p *plan) mentioned(namespace string, messages []string) {
	for _, message := range messages {
		for _, m := range notFound.FindAllStringSubmatch(message, -1) {
			kind := snapshot.KindConfigMap
			if strings.EqualFold(m[1], string(snapshot.KindServiceAccount)) {
				kind = snapshot.KindServiceAccount
			}
			p.add(one(kind, namespace, m[2]))
		}
	}
}

func messagesOf(s *snapshot.Snapshot, pod *snapshot.Pod) []string {
	messages := warnings(s.PodEvents(pod))
	if pod.Status != nil {
		for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if c.State.Waiting != nil {
				messages = append(messages, c.State.Waiting.Message)
			}
		}
	}
	return messages
}

func refusalsOf(s *snapshot.Snapshot, w *snapshot.Workload) []string {
	messages := warnings(s.EventsOn(snapshot.RefOf(w), w.UID))
	for _, c := range w.Conditions {
		messages = append(messages, c.Message)
	}
	return messages
}

func warnings(events []*snapshot.Event) []string {
	var messages []string
	for _, e := range events {
		if e.Warning {
			messages = append(messages, e.Message)
		}
	}
	return messages
}
