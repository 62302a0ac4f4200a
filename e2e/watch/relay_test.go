package watch

import (
	"io"
	"net"
	"strings"
	"sync"
	"testing"
)

// A relay passes connections on to the test's API server, and can drop them all.
type relay struct {
	listener net.Listener

	mu   sync.Mutex
	down bool
	open []net.Conn
}

func startRelay(t *testing.T, server string) *relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := &relay{listener: listener}
	t.Cleanup(func() {
		listener.Close()
		r.setDown(true)
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.pass(client, strings.TrimPrefix(server, "https://"))
		}
	}()
	return r
}

func (r *relay) url() string { return "https://" + r.listener.Addr().String() }

func (r *relay) pass(client net.Conn, address string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.down {
		client.Close()
		return
	}
	server, err := net.Dial("tcp", address)
	if err != nil {
		client.Close()
		return
	}
	r.open = append(r.open, client, server)
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // it ends when either side is cut
		to.Close()
	}
	go pipe(client, server)
	go pipe(server, client)
}

// setDown cuts every connection, and refuses new ones while down.
func (r *relay) setDown(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.down = down
	for _, conn := range r.open {
		conn.Close()
	}
	r.open = nil
}
