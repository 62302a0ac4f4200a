// Package proxy stands between a plugin and a lab's API server, on loopback, to count, delay or break its requests.
package proxy

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

// A Hook handles a request. It may pass it on to the API server, which is next.
type Hook func(w http.ResponseWriter, r *http.Request, next http.Handler)

// A Proxy serves HTTP/2 over TLS, as the API server does.
type Proxy struct {
	server          *httptest.Server
	hook            atomic.Pointer[Hook]
	requests, bytes atomic.Int64
}

// Start starts a proxy that acts as the user of config, and writes a kubeconfig that leads to it.
func Start(config *rest.Config, kubeconfig string) (*Proxy, error) {
	target, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.DisableCompression = true // Only the client decides on it.
	quiet := log.New(io.Discard, "", 0)
	next := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, ErrorLog: quiet}
	if next.Transport, err = rest.TransportFor(config); err != nil {
		return nil, err
	}
	p := &Proxy{}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.requests.Add(1)
		w = &counter{w, &p.bytes}
		if hook := p.hook.Load(); hook != nil && *hook != nil {
			(*hook)(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}))
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, quiet
	p.server.StartTLS()
	authority, err := cert.EncodeCertificates(p.server.Certificate())
	if err == nil {
		err = clientcmd.WriteToFile(clientcmdapi.Config{
			CurrentContext: "proxy",
			Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy", AuthInfo: "proxy"}},
			Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: p.server.URL, CertificateAuthorityData: authority}},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{"proxy": {Token: config.BearerToken}},
		}, kubeconfig)
	}
	if err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

// Use makes hook handle the requests from now on. With nil they are passed on.
func (p *Proxy) Use(hook Hook) { p.hook.Store(&hook) }

// Traffic returns the number of requests, and the bytes of the responses' bodies, since it was last called.
func (p *Proxy) Traffic() (requests, bytes int64) { return p.requests.Swap(0), p.bytes.Swap(0) }

// Drop cuts every connection.
func (p *Proxy) Drop() { p.server.CloseClientConnections() }

// Stop ends the proxy.
func (p *Proxy) Stop() {
	p.Drop()
	p.server.Close()
}

type counter struct {
	http.ResponseWriter
	bytes *atomic.Int64
}

func (c *counter) Write(data []byte) (int, error) {
	c.bytes.Add(int64(len(data)))
	return c.ResponseWriter.Write(data)
}

// Unwrap lets a watch be flushed.
func (c *counter) Unwrap() http.ResponseWriter { return c.ResponseWriter }
