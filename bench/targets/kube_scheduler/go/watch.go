package main

import (
	"context"
	"errors"
	"net/http"
	"os"
	"os/signal"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// watches lets the harness cut the scheduler off from changes to some resources. SIGUSR1 breaks their watches,
// and the next SIGUSR1 lets the informers' relists through. It poses as an authentication provider, because
// that is the one way in which a kubeconfig can wrap the transport of upstream's own client.
type watches struct {
	mu        sync.Mutex
	resources []string                      // such as "pods", from the kubeconfig
	cancels   map[string]context.CancelFunc // by resource: ends its informer's latest request
	stale     map[string]bool               // a resource is here from the drop until its next list
	resumed   chan struct{}                 // nil unless the watches are dropped
}

func registerDroppableWatch() {
	w := &watches{cancels: map[string]context.CancelFunc{}, stale: map[string]bool{}}
	provider := func(_ string, config map[string]string, _ rest.AuthProviderConfigPersister) (rest.AuthProvider, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.resources = strings.Fields(config["resources"])
		return w, nil
	}
	if err := rest.RegisterAuthProviderPlugin("schedleak-droppable-watch", provider); err != nil {
		panic(err)
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	go func() {
		for range signals {
			w.toggle()
		}
	}()
}

func (w *watches) toggle() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.resumed == nil {
		w.resumed = make(chan struct{})
		for resource, cancel := range w.cancels {
			w.stale[resource] = true
			cancel()
		}
	} else {
		close(w.resumed)
		w.resumed = nil
	}
	w.report()
}

func (w *watches) listed(resource string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.stale, resource)
	w.report()
}

// report writes a line that the harness reads.
func (w *watches) report() {
	klog.InfoS("State of the watches", "dropped", w.resumed != nil, "stale", len(w.stale))
}

func (w *watches) Login() error { return nil }

func (w *watches) WrapTransport(next http.RoundTripper) http.RoundTripper {
	return droppableTransport{w, next}
}

type droppableTransport struct {
	*watches
	next http.RoundTripper
}

func (t droppableTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	resource := path.Base(request.URL.Path)
	t.mu.Lock()
	// Only an informer asks for a resource in all namespaces.
	if !slices.Contains(t.resources, resource) || strings.Contains(request.URL.Path, "/namespaces/") {
		t.mu.Unlock()
		return t.next.RoundTrip(request)
	}
	if last := t.cancels[resource]; last != nil {
		last() // the informer makes one request at a time, so that one is over
	}
	ctx, cancel := context.WithCancel(request.Context())
	t.cancels[resource] = cancel
	stale, resumed := t.stale[resource], t.resumed
	t.mu.Unlock()
	if query := request.URL.Query(); stale && query.Has("watch") && !query.Has("sendInitialEvents") {
		return nil, errors.New("the workload dropped this watch") // it would replay what was missed
	}
	if resumed != nil {
		awaitRelist(resumed)
	}
	response, err := t.next.RoundTrip(request.WithContext(ctx))
	if stale && err == nil && response.StatusCode == http.StatusOK {
		t.listed(resource)
	}
	return response, err
}

// awaitRelist has a name so that the harness can tell this wait from work in a dump of goroutines.
func awaitRelist(resumed <-chan struct{}) { <-resumed }
