package paste

import (
	"slices"
	"strings"

	"example.com/why-pending/internal/lazy"
	"example.com/why-pending/internal/snapshot"
)

var (
	commandRE = lazy.MustCompile(`(?:^|[\s$#%>❯➜])(?:kubectl(?:\.exe)?|oc|k|kc) +((?:-\S+(?: +[^-\s]\S*)? +)*(?:describe|get|events|logs)\b[^|;&>]*)`)
	// objectNameRE tells a name from a placeholder or a variable.
	objectNameRE = lazy.MustCompile(`^[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?$`)

	shortNames = map[string]snapshot.Kind{
		"po": snapshot.KindPod, "no": snapshot.KindNode, "pvc": snapshot.KindVolumeClaim, "pv": snapshot.KindVolume, "pdb": snapshot.KindBudget,
		"deploy": snapshot.KindDeployment, "rs": snapshot.KindReplicaSet, "sts": snapshot.KindStatefulSet, "ds": snapshot.KindDaemonSet,
		"cm": snapshot.KindConfigMap,
	}
	flagsWithValue = []string{"--context", "--kubeconfig", "--as", "-l", "--selector", "-o", "-f", "--field-selector", "--sort-by"}
)

func isCommand(text string) bool {
	return len(text) < 500 && commandRE().MatchString(text)
}

// kindCalled returns the kind that kubectl knows by a word such as pod, pods, po or deployment.apps, or "".
func kindCalled(word string) snapshot.Kind {
	word, _, _ = strings.Cut(strings.ToLower(word), ".")
	if kind, ok := shortNames[word]; ok {
		return kind
	}
	for _, a := range snapshot.APIs() {
		if word == a.Resource || strings.EqualFold(word, string(a.Kind)) {
			return a.Kind
		}
	}
	return ""
}

// askedAbout returns the namespace of a kubectl command and, if it describes one object, which.
func askedAbout(text string) snapshot.Ref {
	var (
		ref  snapshot.Ref
		args []string
	)
	words := strings.Fields(commandRE().FindStringSubmatch(text)[1])
	for i := 0; i < len(words); i++ {
		flag, value, joined := strings.Cut(words[i], "=")
		isNamespace := flag == "-n" || flag == "--namespace"
		if !joined && (isNamespace || slices.Contains(flagsWithValue, flag)) && i+1 < len(words) {
			i++
			value = words[i]
		}
		switch {
		case isNamespace && objectNameRE().MatchString(value):
			ref.Namespace = value
		case !strings.HasPrefix(flag, "-"):
			args = append(args, strings.Split(flag, "/")...)
		}
	}
	if len(args) > 1 && args[0] == "describe" {
		ref.Kind = kindCalled(args[1])
		if len(args) == 3 && ref.Kind != "" && objectNameRE().MatchString(args[2]) {
			ref.Name = args[2]
		}
	}
	return ref
}
