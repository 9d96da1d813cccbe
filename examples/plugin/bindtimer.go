package main

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"k8s.io/kube-scheduler/framework"
)

const name = "BindTimer"

// bindTimer logs how long each pod took from Reserve until it was bound.
type bindTimer struct {
	mutex sync.Mutex
	// An entry arrives at Reserve. It leaves at PostBind, or at Unreserve if the pod is not bound.
	reserved map[types.UID]reservation
}

type reservation struct {
	pod   *v1.Pod
	since time.Time
}

var (
	_ framework.ReservePlugin  = &bindTimer{}
	_ framework.PostBindPlugin = &bindTimer{}
)

func newBindTimer(context.Context, runtime.Object, framework.Handle) (framework.Plugin, error) {
	return &bindTimer{reserved: map[types.UID]reservation{}}, nil
}

func (t *bindTimer) Name() string { return name }

func (t *bindTimer) Reserve(_ context.Context, _ framework.CycleState, pod *v1.Pod, _ string) *framework.Status {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.reserved[pod.UID] = reservation{pod: pod, since: time.Now()}
	return nil
}

func (t *bindTimer) Unreserve(_ context.Context, _ framework.CycleState, pod *v1.Pod, _ string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	delete(t.reserved, pod.UID)
}

func (t *bindTimer) PostBind(ctx context.Context, _ framework.CycleState, pod *v1.Pod, _ string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	entry := t.reserved[pod.UID]
	klog.FromContext(ctx).V(4).Info("Bound", "pod", klog.KObj(entry.pod), "took", time.Since(entry.since))
	delete(t.reserved, pod.UID) // without this line, the plugin keeps every pod
}
