package change

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"

	"example.com/why-pending/internal/shell"
	"example.com/why-pending/internal/snapshot"
)

// A Script is a plan as a person runs it.
type Script struct {
	// Command is empty if some step can only be done by hand, and Undo if some step cannot be reversed.
	Command, Undo string
	// ManagedBy names the tool that would revert the command, and YAML is then the change for its source.
	ManagedBy, YAML string
	// Recreates lists the objects that the command deletes and creates anew.
	Recreates []snapshot.Object
}

// Script prints the plan. Other programs run first, since they take longest and add room; then patches; then other kubectl commands.
// An edit to one of the manifests, which the cluster does not have yet, is shown as YAML and leaves the script without a command.
func (p *Plan) Script(conn Connection, manifests ...snapshot.Ref) (Script, error) {
	var script Script
	var programs, patches, rest, nudges, undo []string
	for _, step := range p.others {
		switch step := step.(type) {
		case Program:
			programs, undo = append(programs, shell.Join(step.Args...)), append(undo, shell.Join(step.Undo...))
		case Kubectl:
			line := conn.Kubectl(step.Namespace, step.Args...)
			if step.Input != "" {
				line = shell.Join("printf", "%s", step.Input) + " | " + line
			}
			if step.Nudge {
				nudges = append(nudges, line)
				continue
			}
			rest, undo = append(rest, line), append(undo, conn.Kubectl(step.Namespace, step.Undo...))
			if len(step.Args) > 1 && step.Args[0] == "delete" && step.Args[1] == "pod" && len(p.edited) > 0 {
				undo = undo[:len(undo)-1] // the pods come back by themselves
			}
		default:
			rest = append(rest, "")
		}
	}
	for _, e := range p.Edits() {
		if slices.Contains(manifests, snapshot.RefOf(e.Before)) {
			doc, err := diff(e.Before, e.After)
			if err != nil {
				return Script{}, err
			}
			script.ManagedBy, script.YAML, patches = "the manifest of "+snapshot.RefOf(e.Before).String(), fragment(doc), append(patches, "")
			continue
		}
		forward, backward, err := script.addEdit(conn, e)
		if err != nil {
			return Script{}, err
		}
		patches, undo = append(patches, forward), append(undo, backward)
	}
	slices.Reverse(undo)
	if script.Command = chain(slices.Concat(programs, patches, rest, nudges)); script.Command != "" {
		script.Undo = chain(undo)
	}
	return script, nil
}

// chain joins commands so that one that fails stops the rest. If one is missing there is no chain.
func chain(commands []string) string {
	if slices.Contains(commands, "") {
		return ""
	}
	return strings.Join(slices.Compact(commands), " && ")
}

func (s *Script) addEdit(conn Connection, e Edit) (command, undo string, err error) {
	forward, err := diff(e.Before, e.After)
	if err != nil {
		return "", "", err
	}
	if manager := managedBy(e.Before); manager != "" && s.ManagedBy == "" {
		s.ManagedBy, s.YAML = manager, fragment(forward)
	}
	ref := snapshot.RefOf(e.Before)
	resource := resourceName(ref.Kind)
	if needsRecreating(e) {
		s.Recreates = append(s.Recreates, e.Before)
		if ref.Kind == snapshot.KindJob {
			forgetJobIdentity(forward)
		}
		return strings.Join([]string{
			conn.Kubectl(ref.Namespace, "get", resource, ref.Name, "-o", "json"),
			conn.Kubectl(ref.Namespace, "patch", "--local", "-f", "-", "-o", "json", "-p", compact(forward)),
			conn.Kubectl(ref.Namespace, "replace", "--force", "-f", "-"),
		}, " | "), "", nil
	}
	if ops := requirementPatch(e.Before, e.After); ops != "" {
		jsonPatch := func(ops string) string {
			return conn.Kubectl("", "patch", resource, ref.Name, "--type=json", "-p", ops)
		}
		return jsonPatch(ops), jsonPatch(requirementPatch(e.After, e.Before)), nil
	}
	patch := func(doc document) string {
		args := []string{"patch", resource, ref.Name}
		if ref.Kind.API().Custom {
			args = append(args, "--type=merge")
		}
		return conn.Kubectl(ref.Namespace, append(args, "-p", compact(doc))...)
	}
	backward, err := diff(e.After, e.Before)
	if err != nil || !reversible(e) {
		return patch(forward), "", err
	}
	return patch(forward), patch(backward), nil
}

// reversible reports whether the API server would take an edit back. What little of a pod's or a claim's spec can be changed goes one way.
func reversible(e Edit) bool {
	switch before := e.Before.(type) {
	case *snapshot.Pod:
		return sameSpec(&before.Spec.PodSpec, &e.After.(*snapshot.Pod).Spec.PodSpec)
	case *corev1.PersistentVolumeClaim:
		return equality.Semantic.DeepEqual(before.Spec, e.After.(*corev1.PersistentVolumeClaim).Spec)
	}
	return true
}

// resourceName returns what to call a kind on kubectl's command line. Other projects have NodePools and NodeClasses too.
func resourceName(kind snapshot.Kind) string {
	switch api := kind.API(); {
	case api.Custom:
		return strings.ToLower(string(kind)) + "." + api.Group
	case kind == snapshot.KindBudget:
		return "pdb"
	case kind == snapshot.KindVolumeClaim:
		return "pvc"
	}
	return strings.ToLower(string(kind))
}

// Kubectl returns a kubectl command line for the cluster of the connection, or "" if there are no args.
func (c Connection) Kubectl(namespace string, args ...string) string {
	if len(args) == 0 {
		return ""
	}
	line := append([]string{"kubectl"}, c...)
	if namespace != "" {
		line = append(line, "-n", namespace)
	}
	return shell.Join(append(line, args...)...)
}

func compact(doc document) string {
	encoded, _ := json.Marshal(doc) // it came from JSON
	return string(encoded)
}

// fragment returns a patch as YAML for a person to merge into a manifest. In it, null marks what to remove.
func fragment(patch document) string {
	doc, _ := decode([]byte(compact(patch)))
	dropRetainKeys(doc)
	text, _ := yaml.Marshal(doc)
	return string(text)
}

func dropRetainKeys(doc document) {
	delete(doc, "$retainKeys")
	for _, value := range doc {
		if inner, ok := value.(document); ok {
			dropRetainKeys(inner)
		}
	}
}
