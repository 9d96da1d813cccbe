package main

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kube-scheduler/framework"
)

// ensembles holds the members of an Ensemble at Permit until there are enough of them.
// The bug: when the last waiting member gives up, the empty gathering stays.
type ensembles struct {
	base
	sizes      resources
	complete   *cache.LRUExpireCache
	mutex      sync.Mutex
	history    []string
	gatherings map[string]*gathering
}

type gathering struct {
	since   time.Time
	waiting sets.Set[types.UID]
}

const historyLength = 1000

func init() {
	registerPair("Ensembles", func(ctx context.Context, b base) framework.Plugin {
		return &ensembles{
			base: b, sizes: b.watch(ctx, "ensembles"), complete: cache.NewLRUExpireCache(2000),
			gatherings: map[string]*gathering{},
		}
	})
}

func ensembleOf(pod *v1.Pod) string { return referredBy(pod, pod.Labels["example.com/ensemble"]) }

func (e *ensembles) Reserve(_ context.Context, _ framework.CycleState, pod *v1.Pod, _ string) *framework.Status {
	if _, found := e.sizes.number(ensembleOf(pod), "size"); !found && ensembleOf(pod) != "" {
		return framework.NewStatus(framework.Unschedulable, "no such ensemble")
	}
	return nil
}

func (e *ensembles) Permit(_ context.Context, _ framework.CycleState, pod *v1.Pod, node string) (*framework.Status, time.Duration) {
	key := ensembleOf(pod)
	if key == "" {
		return nil, 0
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.history = append(e.history, key+": "+pod.Name+" on "+node); len(e.history) > historyLength {
		e.history = append(e.history[:0], e.history[1:]...)
	}
	if _, started := e.complete.Get(key); started {
		return nil, 0
	}
	if e.gatherings[key] == nil {
		e.gatherings[key] = &gathering{time.Now(), sets.New[types.UID]()}
	}
	waiting := e.gatherings[key].waiting.Insert(pod.UID)
	if size, _ := e.sizes.number(key, "size"); int64(len(waiting)) < size {
		seconds, _ := e.sizes.number(key, "timeoutSeconds")
		return framework.NewStatus(framework.Wait), time.Duration(seconds) * time.Second
	}
	for uid := range waiting {
		if member := e.handle.GetWaitingPod(uid); member != nil {
			member.Allow(e.name)
		}
	}
	delete(e.gatherings, key)
	e.complete.Add(key, time.Now(), 30*time.Minute)
	return nil, 0
}

func (e *ensembles) Unreserve(_ context.Context, _ framework.CycleState, pod *v1.Pod, _ string) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if found := e.gatherings[ensembleOf(pod)]; found != nil {
		if len(found.waiting.Delete(pod.UID)) == 0 && e.fixed {
			delete(e.gatherings, ensembleOf(pod))
		}
	}
}
