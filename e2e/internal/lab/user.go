package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	adminName = "admin"
	// maxUsers exists because the API server reads its tokens only as it starts.
	maxUsers = 1000

	auditLog = "audit.jsonl"
	// A request is logged as it arrives, so it is on disk before its answer is sent.
	auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules:
- {level: None, userGroups: ["system:masters"]}
- {level: Metadata}
`
)

// User is someone with a kubeconfig for the cluster.
type User struct {
	Name       string
	Kubeconfig string       // the file's path
	Config     *rest.Config // the same, with no rate limit

	cluster *Cluster
}

func userName(number int) string { return fmt.Sprintf("user-%d", number) }

func (c *Cluster) token(user string) string { return user + "-" + c.secret }

func (c *Cluster) tokens() []byte {
	csv := fmt.Appendf(nil, "%s,%s,0,system:masters\n", c.token(adminName), adminName)
	for i := 1; i <= maxUsers; i++ {
		csv = fmt.Appendf(csv, "%s,%s,%d\n", c.token(userName(i)), userName(i), i)
	}
	return csv
}

func (c *Cluster) newUser(name string) (*User, error) {
	u := &User{Name: name, Kubeconfig: c.file(name + ".kubeconfig"), cluster: c}
	err := clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "lab",
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: name}},
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: c.server, CertificateAuthority: c.file("server.crt")}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: c.token(name)}},
	}, u.Kubeconfig)
	if err != nil {
		return nil, err
	}
	if u.Config, err = clientcmd.BuildConfigFromFlags("", u.Kubeconfig); err != nil {
		return nil, err
	}
	u.Config.QPS = -1
	return u, nil
}

// ReadEverything lets a user get, list and watch every kind.
func ReadEverything() rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list", "watch"}}
}

// User returns a new user who has these rights in the whole cluster, and no others.
func (c *Cluster) User(t testing.TB, rules ...rbacv1.PolicyRule) *User {
	t.Helper()
	c.mu.Lock()
	c.users++
	number := c.users
	c.mu.Unlock()
	if number > maxUsers {
		t.Fatalf("a cluster has at most %d users", maxUsers)
	}
	u, err := c.newUser(userName(number))
	if err != nil {
		t.Fatal(err)
	}
	u.Grant(t, metav1.NamespaceAll, rules...)
	return u
}

// Grant adds rights in a namespace, which must exist, or everywhere if it is "".
// It returns once they are in force. They outlast Load and Wipe.
func (u *User) Grant(t testing.TB, namespace string, rules ...rbacv1.PolicyRule) {
	t.Helper()
	if len(rules) == 0 {
		return
	}
	c, meta := u.cluster, metav1.ObjectMeta{GenerateName: u.Name + "-"}
	role := &rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules}
	c.Create(t, role)
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role.Name}
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: u.Name}}
	if meta.Namespace = namespace; namespace == metav1.NamespaceAll {
		c.Create(t, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects})
	} else {
		c.Create(t, &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects})
	}
	for _, rule := range rules {
		if len(rule.Resources) > 0 {
			c.Eventually(t, func(ctx context.Context) error { return u.allowed(ctx, namespace, rule) })
		}
	}
}

// allowed tries one request that the rule permits.
func (u *User) allowed(ctx context.Context, namespace string, rule rbacv1.PolicyRule) error {
	request := &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0]}
	if len(rule.ResourceNames) > 0 {
		request.Name = rule.ResourceNames[0]
	}
	review, err := u.cluster.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: u.Name, ResourceAttributes: request},
	}, metav1.CreateOptions{})
	if err == nil && !review.Status.Allowed {
		err = fmt.Errorf("%s may not %s %s", u.Name, request.Verb, request.Resource)
	}
	return err
}

// Request is an entry of the API server's audit log.
type Request struct {
	Verb     string // "get", "list", "watch", "create" and so on
	URI      string
	Resource string // such as "pods"; empty for discovery
}

// Requests returns all that the user has asked of the API server, allowed or
// not, in order. It needs Options.Audit.
func (u *User) Requests(t testing.TB) []Request {
	t.Helper()
	if !u.cluster.options.Audit || u.Name == adminName {
		t.Fatal("requests are recorded only with Options.Audit, and never for Admin")
	}
	log, err := os.ReadFile(u.cluster.file(auditLog))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		t.Fatal(err)
	}
	var requests []Request
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) { // The last line may be half written.
		var event struct {
			Verb, RequestURI string
			User             struct{ Username string }
			ObjectRef        struct{ Resource string }
		}
		if err := json.Unmarshal(line, &event); err != nil {
			t.Fatalf("reading the audit log: %v", err)
		}
		if event.User.Username == u.Name {
			requests = append(requests, Request{Verb: event.Verb, URI: event.RequestURI, Resource: event.ObjectRef.Resource})
		}
	}
	return requests
}
