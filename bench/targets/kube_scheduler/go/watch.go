package main

import (
	"context"
	"errors"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// podWatch lets the harness cut the scheduler off from changes to pods. SIGUSR1 breaks the watch, and the next
// SIGUSR1 lets the informer's relist through. It poses as an authentication provider, because that is the one
// way in which a kubeconfig can wrap the transport of upstream's own client.
type podWatch struct {
	mu      sync.Mutex
	cancel  context.CancelFunc // ends the informer's latest request
	resumed chan struct{}      // nil unless the watch is dropped
}

func registerDroppableWatch() {
	watch := &podWatch{cancel: func() {}}
	provider := func(string, map[string]string, rest.AuthProviderConfigPersister) (rest.AuthProvider, error) {
		return watch, nil
	}
	if err := rest.RegisterAuthProviderPlugin("schedleak-droppable-watch", provider); err != nil {
		panic(err)
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	go func() {
		for range signals {
			watch.toggle()
		}
	}()
}

func (w *podWatch) toggle() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.resumed == nil {
		w.resumed = make(chan struct{})
		w.cancel()
	} else {
		close(w.resumed)
		w.resumed = nil
	}
	klog.InfoS("Pod watch toggled", "dropped", w.resumed != nil) // the harness reads this line
}

func (w *podWatch) Login() error { return nil }

func (w *podWatch) WrapTransport(next http.RoundTripper) http.RoundTripper {
	return droppableTransport{w, next}
}

type droppableTransport struct {
	watch *podWatch
	next  http.RoundTripper
}

func (t droppableTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Path != "/api/v1/pods" {
		return t.next.RoundTrip(request)
	}
	ctx, cancel := context.WithCancel(request.Context())
	t.watch.mu.Lock()
	resumed := t.watch.resumed
	t.watch.cancel() // the informer makes one request at a time, so the last is over
	t.watch.cancel = cancel
	t.watch.mu.Unlock()
	if resumed != nil {
		if query := request.URL.Query(); query.Has("watch") && !query.Has("sendInitialEvents") {
			return nil, errors.New("the workload dropped this watch") // it would replay what was missed
		}
		awaitRelist(resumed)
	}
	return t.next.RoundTrip(request.WithContext(ctx))
}

// awaitRelist has a name so that the harness can tell this wait from work in a dump of goroutines.
func awaitRelist(resumed <-chan struct{}) { <-resumed }
