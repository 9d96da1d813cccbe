package main

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// soundTracker keeps every pod and node for exactly as long as it exists.
type soundTracker struct{ livePods, liveNodes set }

func (p *soundTracker) Name() string { return "soundTracker" }

func (p *soundTracker) start(handle fwk.Handle) {
	watchPods(handle, func(pod *v1.Pod) { p.livePods.add(uid(pod)) }, func(pod *v1.Pod) { p.livePods.remove(uid(pod)) })
	watch(handle.SharedInformerFactory().Core().V1().Nodes().Informer(),
		func(node *v1.Node) { p.liveNodes.add(node.Name) }, func(node *v1.Node) { p.liveNodes.remove(node.Name) })
}

// soundRecent keeps the last few pods that lost a reservation. Until it is full, it looks like a leak.
type soundRecent struct {
	mutex  sync.Mutex
	latest []string
}

func (p *soundRecent) Name() string     { return "soundRecent" }
func (p *soundRecent) start(fwk.Handle) {}

func (p *soundRecent) Reserve(context.Context, fwk.CycleState, *v1.Pod, string) *fwk.Status {
	return nil
}

func (p *soundRecent) Unreserve(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.latest = append(p.latest[max(0, len(p.latest)-19):], uid(pod))
}

// soundExpiring keeps each pod that found no node, for a second.
type soundExpiring struct{ unschedulable set }

func (p *soundExpiring) Name() string     { return "soundExpiring" }
func (p *soundExpiring) start(fwk.Handle) {}

func (p *soundExpiring) PostFilter(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	key := uid(pod)
	p.unschedulable.add(key)
	time.AfterFunc(time.Second, func() { p.unschedulable.remove(key) })
	return nil, fwk.NewStatus(fwk.Unschedulable)
}

// soundBatch collects bound pods, and drops them whenever it has 25.
type soundBatch struct {
	mutex  sync.Mutex
	unsent []string
}

func (p *soundBatch) Name() string     { return "soundBatch" }
func (p *soundBatch) start(fwk.Handle) {}

func (p *soundBatch) PostBind(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.unsent = append(p.unsent, uid(pod)); len(p.unsent) == 25 {
		p.unsent = nil
	}
}
