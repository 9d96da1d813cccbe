package main

import (
	"context"
	"strconv"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/klog/v2"
	"k8s.io/kube-scheduler/framework"
	"k8s.io/utils/lru"
)

// powerCaps keeps the pods of a PowerCap within its watts, and wakes those it turned away when there is room.
// The bug: a pod that was turned away is forgotten only if its PowerCap is still there when it goes.
type powerCaps struct {
	base
	caps      resources
	estimates *lru.Cache
	logged    *cache.Expiring
	mutex     sync.Mutex
	drawing   map[types.UID]draw
	parked    map[types.UID]*v1.Pod
}

type draw struct {
	cap   string
	watts int64
}

func init() {
	registerPair("PowerCaps", func(ctx context.Context, b base) framework.Plugin {
		p := &powerCaps{
			base: b, caps: b.watch(ctx, "powercaps"), estimates: lru.New(1024), logged: cache.NewExpiring(),
			drawing: map[types.UID]draw{}, parked: map[types.UID]*v1.Pod{},
		}
		b.onPodGone(p.forget)
		return p
	})
}

func capOf(pod *v1.Pod) string { return referredBy(pod, pod.Labels["example.com/power-cap"]) }

func (p *powerCaps) watts(pod *v1.Pod) int64 {
	if known, found := p.estimates.Get(pod.UID); found {
		return known.(int64)
	}
	watts, _ := strconv.ParseInt(pod.Annotations["example.com/watts"], 10, 64)
	p.estimates.Add(pod.UID, watts)
	return watts
}

func (p *powerCaps) PreFilter(_ context.Context, _ framework.CycleState, pod *v1.Pod, _ []framework.NodeInfo) (*framework.PreFilterResult, *framework.Status) {
	if capOf(pod) == "" {
		return nil, nil
	}
	left, found := p.caps.number(capOf(pod), "watts")
	if !found {
		return nil, framework.NewStatus(framework.UnschedulableAndUnresolvable, "no such cap")
	}
	if _, found := p.logged.Get(pod.UID); !found {
		klog.V(4).InfoS("Checking a power cap", "pod", klog.KObj(pod))
		p.logged.Set(pod.UID, true, 5*time.Minute)
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, each := range p.drawing {
		if each.cap == capOf(pod) {
			left -= each.watts
		}
	}
	if p.watts(pod) <= left {
		return nil, nil
	}
	if !p.isGone(pod) {
		p.parked[pod.UID] = pod
	}
	return nil, framework.NewStatus(framework.UnschedulableAndUnresolvable, "over the cap")
}

func (p *powerCaps) PreFilterExtensions() framework.PreFilterExtensions { return nil }

func (p *powerCaps) Reserve(_ context.Context, _ framework.CycleState, pod *v1.Pod, _ string) *framework.Status {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	delete(p.parked, pod.UID)
	if capOf(pod) != "" && !p.isGone(pod) {
		p.drawing[pod.UID] = draw{capOf(pod), p.watts(pod)}
	}
	return nil
}

func (p *powerCaps) Unreserve(_ context.Context, _ framework.CycleState, pod *v1.Pod, _ string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	delete(p.drawing, pod.UID)
}

func (p *powerCaps) forget(pod *v1.Pod) {
	if waking := p.release(pod); len(waking) > 0 {
		p.handle.Activate(klog.Background(), waking)
	}
}

// release returns the pods that may now fit.
func (p *powerCaps) release(pod *v1.Pod) map[string]*v1.Pod {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	_, drew := p.drawing[pod.UID]
	delete(p.drawing, pod.UID)
	if _, found := p.caps.number(capOf(pod), "watts"); !found && !p.fixed {
		return nil
	}
	delete(p.parked, pod.UID)
	waking := map[string]*v1.Pod{}
	for uid, each := range p.parked {
		if drew && capOf(each) == capOf(pod) {
			waking[string(uid)] = each
		}
	}
	return waking
}
