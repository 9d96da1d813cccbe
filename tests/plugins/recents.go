package main

import (
	"container/list"
	"context"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kube-scheduler/framework"
)

// recents remembers where the latest pods went.
// The bug: a reservation that is undone leaves the queue but not the map, so it is never evicted.
type recents struct {
	base
	mutex      sync.Mutex
	maxEntries int
	order      *list.List
	decisions  map[types.UID]recentDecision
}

type recentDecision struct {
	node  string
	place *list.Element
}

func init() {
	registerPair("Recents", func(_ context.Context, b base) framework.Plugin {
		return &recents{base: b, maxEntries: 300, order: list.New(), decisions: map[types.UID]recentDecision{}}
	})
}

func (r *recents) Reserve(_ context.Context, _ framework.CycleState, pod *v1.Pod, node string) *framework.Status {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if _, known := r.decisions[pod.UID]; known {
		return nil
	}
	r.decisions[pod.UID] = recentDecision{node, r.order.PushBack(pod.UID)}
	if r.order.Len() > r.maxEntries {
		delete(r.decisions, r.order.Remove(r.order.Front()).(types.UID))
	}
	return nil
}

func (r *recents) Unreserve(_ context.Context, _ framework.CycleState, pod *v1.Pod, _ string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if undone, known := r.decisions[pod.UID]; known {
		r.order.Remove(undone.place)
		if r.fixed {
			delete(r.decisions, pod.UID)
		}
	}
}
