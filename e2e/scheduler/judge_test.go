package scheduler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"example.com/why-pending/e2e/internal/lab"
	"example.com/why-pending/e2e/internal/tools"
	"example.com/why-pending/internal/fit"
	"example.com/why-pending/internal/snapshot"
)

const (
	// questionKey numbers each time that a pod is put to the scheduler.
	questionKey = "example.com/question"
	// heldBack is the reason that the extender gives for every node of a pod that must not bind.
	heldBack = "held back"
)

// A judge puts pods to a real scheduler, one at a time.
type judge struct {
	*lab.Cluster
	t       *testing.T
	version tools.Version
	release string
	client  kubernetes.Interface
	// served has the loaded objects as the API server serves them.
	served    *snapshot.Builder
	decisions watch.Interface
	questions int
	// passed has, by question, the nodes that passed the filters.
	passed sync.Map
}

// A ruling is what the scheduler did with a pod.
type ruling struct {
	passed []string
	// node is where it was bound. Otherwise message says why not.
	node, message string
}

func startJudge(t *testing.T, version tools.Version) *judge {
	j := &judge{t: t, version: version}
	extender := httptest.NewServer(http.HandlerFunc(j.witness))
	t.Cleanup(extender.Close)
	options := lab.Options{
		Version: version, Scheduler: true, StockRetries: true, SchedulerConfig: schedulerConfig(version, extender.URL),
		// Without the first two, a pod may state its own priority and overhead.
		APIServerArgs: []string{"--disable-admission-plugins=Priority,RuntimeClass", "--enable-priority-and-fairness=false"},
	}
	if version != tools.Oldest {
		options.FeatureGates = "SchedulerPopFromBackoffQ=false"
	}
	j.Cluster = lab.Start(t, options)
	config := rest.CopyConfig(j.Config)
	config.ContentType = runtime.ContentTypeProtobuf
	j.client = kubernetes.NewForConfigOrDie(config)
	info, err := j.client.Discovery().ServerVersion()
	j.must(err)
	j.release = info.GitVersion
	return j
}

// schedulerConfig leaves the default profile as it is, and adds one for each filter. The backoff gives each pod one attempt.
func schedulerConfig(version tools.Version, extender string) string {
	var config strings.Builder
	fmt.Fprintf(&config, "podInitialBackoffSeconds: 3600\npodMaxBackoffSeconds: 3600\nparallelism: 1\n"+
		"extenders: [{urlPrefix: %q, filterVerb: filter, nodeCacheCapable: true, httpTimeout: 1m}]\n"+
		"profiles:\n- schedulerName: default-scheduler\n", extender)
	for _, f := range filtersOf(version) {
		fmt.Fprintf(&config, "- {schedulerName: %s, plugins: {postFilter: {disabled: [{name: '*'}]}, "+
			"multiPoint: {disabled: [{name: '*'}], enabled: [{name: PrioritySort}, {name: DefaultBinder}, {name: %s}]}}}\n", profileOf(f), f)
	}
	return config.String()
}

func profileOf(f fit.Filter) string { return "only-" + strings.ToLower(f.String()) }

func (j *judge) must(err error) {
	j.t.Helper()
	if err != nil {
		j.t.Fatal(err)
	}
}

// witness is the extender. It lets a probe of the default profile have every node that passed, and holds all other pods back.
func (j *judge) witness(w http.ResponseWriter, r *http.Request) {
	var args struct {
		Pod struct {
			Metadata metav1.ObjectMeta
			Spec     struct{ SchedulerName string }
		}
		NodeNames []string
	}
	if err := json.NewDecoder(r.Body).Decode(&args); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	result := struct {
		NodeNames   []string
		FailedNodes map[string]string
	}{[]string{}, map[string]string{}}
	if question, ok := args.Pod.Metadata.Annotations[questionKey]; ok {
		j.passed.Store(question, slices.Sorted(slices.Values(args.NodeNames)))
	}
	if args.Pod.Metadata.Name == probeName && args.Pod.Spec.SchedulerName == corev1.DefaultSchedulerName {
		result.NodeNames = args.NodeNames
	} else {
		for _, node := range args.NodeNames {
			result.FailedNodes[node] = heldBack
		}
	}
	if err := json.NewEncoder(w).Encode(result); err != nil {
		j.t.Error(err)
	}
}

func isNominee(object lab.Object) bool {
	pod, ok := object.(*corev1.Pod)
	return ok && pod.Status.NominatedNodeName != ""
}

// load replaces the cluster, and gives the scheduler the pause to catch up.
func (j *judge) load(objects []lab.Object, pause time.Duration) {
	ctx := j.t.Context()
	if j.decisions != nil {
		j.decisions.Stop()
	}
	j.must(j.Wipe(ctx))
	j.must(j.Load(ctx, slices.Values(slices.DeleteFunc(slices.Clone(objects), isNominee))))
	time.Sleep(pause)
	// The scheduler knows of a nomination once it has queued the pod, and withdraws one that it meets before any node.
	for _, object := range objects {
		if isNominee(object) {
			j.must(j.Write(ctx, object))
			j.WaitForPod(j.t, object.GetNamespace(), object.GetName(), func(p *corev1.Pod) bool { return refusal(p) != "" })
		}
	}
	j.served = j.read(ctx)
	var err error
	j.decisions, err = j.client.CoreV1().Pods("").Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + probeName, ResourceVersion: "0"})
	j.must(err)
}

var generatedKinds = []snapshot.Kind{
	snapshot.KindNamespace, snapshot.KindNode, snapshot.KindPod, snapshot.KindVolumeClaim, snapshot.KindVolume, snapshot.KindStorageClass,
	snapshot.KindCSINode, snapshot.KindCSIDriver, snapshot.KindStorageCapacity, snapshot.KindVolumeAttachment,
	snapshot.KindResourceClaim, snapshot.KindResourceSlice, snapshot.KindDeviceClass,
}

func (j *judge) read(ctx context.Context) *snapshot.Builder {
	b := &snapshot.Builder{}
	for _, api := range snapshot.APIs() {
		b.Cover(api.Kind, snapshot.Coverage{All: true})
		if !slices.Contains(generatedKinds, api.Kind) || api.Group == resourcev1.GroupName && j.version == tools.Oldest {
			continue
		}
		root := "/apis/" + api.Group
		if api.Group == "" {
			root = "/api"
		}
		body, err := j.Client.CoreV1().RESTClient().Get().AbsPath(root, api.Versions[0], api.Resource).DoRaw(ctx)
		j.must(err)
		var list struct{ Items []json.RawMessage }
		j.must(json.Unmarshal(body, &list))
		for _, item := range list.Items {
			object := api.New()
			j.must(json.Unmarshal(item, object))
			b.Add(object)
		}
	}
	return b
}

// admit returns the pod as the API server would store it, with the UID and the claims that it was given.
func (j *judge) admit(pod *corev1.Pod) *corev1.Pod {
	admitted, err := j.client.CoreV1().Pods(pod.Namespace).Create(j.t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		j.t.Fatalf("the generator made a pod that is not valid: %v\n%s", err, asYAML(pod))
	}
	admitted.UID, admitted.ManagedFields, admitted.Status.ResourceClaimStatuses = pod.UID, nil, pod.Status.ResourceClaimStatuses
	return admitted
}

// snapshot returns the loaded cluster with the pod in it.
func (j *judge) snapshot(pod *corev1.Pod) (*snapshot.Snapshot, *snapshot.Pod) {
	j.served.Add(pod.DeepCopy())
	defer j.served.Delete(snapshot.RefOf(pod))
	s := j.served.Build(snapshot.Context{ServerVersion: j.release})
	return s, s.Pod(pod.Namespace, pod.Name)
}

// ask has a profile decide the probe, and removes it again. After the default profile its own objects are spent.
func (j *judge) ask(p probe, profile string) ruling {
	ctx, cancel := context.WithTimeout(j.t.Context(), lab.Patience)
	defer cancel()
	j.questions++
	question, pod := strconv.Itoa(j.questions), p.pod.DeepCopy()
	pod.Annotations, pod.Spec.SchedulerName = map[string]string{questionKey: question}, profile
	j.must(j.Write(ctx, pod))
	decided, err := j.await(ctx, p, question, profile == corev1.DefaultSchedulerName)
	if err != nil {
		j.t.Fatalf("waiting for %s: %v\n%s", profile, err, asYAML(pod))
	}
	r := ruling{node: decided.Spec.NodeName, message: refusal(decided)}
	if passed, ok := j.passed.LoadAndDelete(question); ok {
		r.passed = passed.([]string)
	}
	for _, object := range p.own {
		if _, ok := object.(*resourcev1.ResourceClaim); ok && r.node != "" {
			j.must(j.Erase(ctx, object)) // That frees its devices.
		}
	}
	j.must(j.Erase(ctx, pod))
	return r
}

func (j *judge) await(ctx context.Context, p probe, question string, binds bool) (*corev1.Pod, error) {
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-tick.C:
			if _, passed := j.passed.Load(question); passed && binds {
				if err := j.bindVolumes(ctx, p); err != nil {
					return nil, err
				}
			}
		case event, open := <-j.decisions.ResultChan():
			if !open {
				return nil, errors.New("the watch ended")
			}
			if pod, ok := event.Object.(*corev1.Pod); ok && pod.Annotations[questionKey] == question && (lab.Bound(pod) || refusal(pod) != "") {
				return pod, nil
			}
		}
	}
}

// refusal is lab.Refusal that takes in the scheduler's errors too.
func refusal(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return c.Message
		}
	}
	return ""
}
