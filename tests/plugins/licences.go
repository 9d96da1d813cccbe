package main

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/kube-scheduler/framework"
	"k8s.io/utils/lru"
)

// licences gives a pod one of its LicencePool's seats, and checks a ticket out for it before it is bound.
// The bug: if the binding fails after that, the ticket is never handed in.
type licences struct {
	base
	pools     resources
	decisions *lru.Cache
	attempts  *cache.Expiring
	mutex     sync.Mutex
	seats     map[types.UID]string
	tickets   map[int64]*ticket
	serial    int64
}

type ticket struct {
	serial     int64
	pool, node string
	issued     time.Time
}

func (t *ticket) Clone() framework.StateData { return t }

const ticketKey = "example.com/ticket"

func init() {
	registerPair("Licences", func(ctx context.Context, b base) framework.Plugin {
		l := &licences{
			base: b, pools: b.watch(ctx, "licencepools"), decisions: lru.New(4096), attempts: cache.NewExpiring(),
			seats: map[types.UID]string{}, tickets: map[int64]*ticket{},
		}
		b.onPodGone(l.vacate)
		return l
	})
}

func poolOf(pod *v1.Pod) string { return referredBy(pod, pod.Annotations["example.com/licence-pool"]) }

func (l *licences) Reserve(_ context.Context, _ framework.CycleState, pod *v1.Pod, _ string) *framework.Status {
	pool := poolOf(pod)
	if pool == "" {
		return nil
	}
	l.attempts.Set(pod.UID, time.Now(), 10*time.Minute)
	free, _ := l.pools.number(pool, "seats")
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for _, taken := range l.seats {
		if taken == pool {
			free--
		}
	}
	l.decisions.Add(pod.UID, free)
	if free <= 0 {
		return framework.NewStatus(framework.Unschedulable, "no free seat")
	}
	l.seats[pod.UID] = pool
	return nil
}

func (l *licences) PreBindPreFlight(_ context.Context, _ framework.CycleState, pod *v1.Pod, _ string) (*framework.PreBindPreFlightResult, *framework.Status) {
	if poolOf(pod) == "" {
		return nil, framework.NewStatus(framework.Skip)
	}
	return nil, nil
}

func (l *licences) PreBind(_ context.Context, state framework.CycleState, pod *v1.Pod, node string) *framework.Status {
	if poolOf(pod) == "" {
		return nil
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.serial++
	l.tickets[l.serial] = &ticket{l.serial, poolOf(pod), node, time.Now()}
	state.Write(ticketKey, l.tickets[l.serial])
	return nil
}

func (l *licences) PostBind(_ context.Context, state framework.CycleState, pod *v1.Pod, _ string) {
	l.handIn(state)
	if l.isGone(pod) {
		l.vacate(pod)
	}
}

func (l *licences) Unreserve(_ context.Context, state framework.CycleState, pod *v1.Pod, _ string) {
	l.vacate(pod)
	if l.fixed {
		l.handIn(state)
	}
}

func (l *licences) handIn(state framework.CycleState) {
	if held, err := state.Read(ticketKey); err == nil {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		delete(l.tickets, held.(*ticket).serial)
	}
}

func (l *licences) vacate(pod *v1.Pod) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	delete(l.seats, pod.UID)
}
