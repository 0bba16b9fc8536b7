package testbed

import (
	"net"
	"sync"
	"sync/atomic"
)

// Proxy is a TCP balancer on loopback, whose connections can go silent as they do when a machine dies.
type Proxy struct {
	listener net.Listener

	mu       sync.Mutex
	backends []string
	accepted int
	frozen   bool
	open     map[*tunnel]bool
}

// tunnel is one client's connection.
type tunnel struct {
	client net.Conn
	silent atomic.Bool
}

// NewProxy gives each new connection to the next of the backends that takes it. They are host:port.
func NewProxy(backends ...string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, backends: backends, open: map[*tunnel]bool{}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(&tunnel{client: client})
		}
	}()
	return p, nil
}

// Address returns the host:port that clients connect to.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

// SetBackends changes where new connections go.
func (p *Proxy) SetBackends(backends ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.backends = backends
}

// Silence lets nothing more pass on the open connections, and tells no client. New connections work. It returns
// how many it silenced.
func (p *Proxy) Silence() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	for t := range p.open {
		t.silent.Store(true)
	}
	return len(p.open)
}

// Freeze silences the new connections too, until Thaw.
func (p *Proxy) Freeze() int {
	p.mu.Lock()
	p.frozen = true
	p.mu.Unlock()
	return p.Silence()
}

// Thaw closes every connection, and lets new ones work.
func (p *Proxy) Thaw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.frozen = false
	for t := range p.open {
		_ = t.client.Close()
	}
}

// Accepted counts all connections so far.
func (p *Proxy) Accepted() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.accepted
}

// Silent counts the silent connections that their clients have not given up.
func (p *Proxy) Silent() (n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for t := range p.open {
		if t.silent.Load() {
			n++
		}
	}
	return n
}

// Close ends the Proxy and its connections.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Thaw()
}

func (p *Proxy) serve(t *tunnel) {
	p.mu.Lock()
	backends, turn := p.backends, p.accepted
	p.accepted++
	p.open[t] = true
	t.silent.Store(p.frozen)
	p.mu.Unlock()
	defer func() {
		_ = t.client.Close()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.open, t)
	}()

	backend := dialInTurn(backends, turn)
	if backend == nil {
		return
	}
	defer backend.Close()
	go func() {
		t.pass(t.client, backend)
		if !t.silent.Load() {
			_ = t.client.Close()
		}
	}()
	t.pass(backend, t.client)
}

func dialInTurn(backends []string, turn int) net.Conn {
	for i := range backends {
		conn, err := net.Dial("tcp", backends[(turn+i)%len(backends)])
		if err == nil {
			return conn
		}
	}
	return nil
}

// pass copies until either side fails. A silent tunnel goes on reading, so that it sees its client leave.
func (t *tunnel) pass(to, from net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err == nil && !t.silent.Load() {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}
