package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// failedBind keeps a pod that lost its reservation although it was not deleted, as after a failed bind.
type failedBind struct {
	handle fwk.Handle
	failed set
}

func (p *failedBind) Name() string            { return "failedBind" }
func (p *failedBind) start(handle fwk.Handle) { p.handle = handle }

func (p *failedBind) Reserve(context.Context, fwk.CycleState, *v1.Pod, string) *fwk.Status {
	return nil
}

func (p *failedBind) Unreserve(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) {
	if exists(p.handle, pod) {
		p.failed.add(uid(pod))
	}
}

// deletedNode forgets a deleted node only if no pod is on it.
type deletedNode struct {
	mutex      sync.Mutex
	podsByNode map[string]map[string]bool
}

func (p *deletedNode) Name() string { return "deletedNode" }

func (p *deletedNode) start(handle fwk.Handle) {
	p.podsByNode = map[string]map[string]bool{}
	locked := func(change func()) { p.mutex.Lock(); defer p.mutex.Unlock(); change() }
	nodeSeen := func(node *v1.Node) {
		locked(func() {
			if p.podsByNode[node.Name] == nil {
				p.podsByNode[node.Name] = map[string]bool{}
			}
		})
	}
	nodeGone := func(node *v1.Node) {
		locked(func() {
			if len(p.podsByNode[node.Name]) == 0 {
				delete(p.podsByNode, node.Name)
			}
		})
	}
	podSeen := func(pod *v1.Pod) {
		locked(func() {
			if others := p.podsByNode[pod.Spec.NodeName]; others != nil {
				others[uid(pod)] = true
			}
		})
	}
	podGone := func(pod *v1.Pod) { locked(func() { delete(p.podsByNode[pod.Spec.NodeName], uid(pod)) }) }
	watch(handle.SharedInformerFactory().Core().V1().Nodes().Informer(), nodeSeen, nodeGone)
	watchPods(handle, podSeen, podGone)
}

// deletedWaiter makes a pod with a host port wait at Permit for a moment, and keeps one that is deleted meanwhile.
type deletedWaiter struct {
	handle  fwk.Handle
	waiting set
}

func (p *deletedWaiter) Name() string            { return "deletedWaiter" }
func (p *deletedWaiter) start(handle fwk.Handle) { p.handle = handle }

func (p *deletedWaiter) Permit(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) (*fwk.Status, time.Duration) {
	if len(pod.Spec.Containers[0].Ports) == 0 {
		return nil, 0
	}
	p.waiting.add(uid(pod))
	time.AfterFunc(200*time.Millisecond, func() {
		if waiter := p.handle.GetWaitingPod(pod.UID); waiter != nil {
			waiter.Allow(p.Name())
			p.waiting.remove(uid(pod))
		}
	})
	return fwk.NewStatus(fwk.Wait), time.Minute
}

// deletedInCycle forgets a pod when it is deleted, which is too early if that happens before Reserve.
type deletedInCycle struct{ reserved set }

func (p *deletedInCycle) Name() string { return "deletedInCycle" }

func (p *deletedInCycle) start(handle fwk.Handle) {
	watchPods(handle, ignore, func(pod *v1.Pod) { p.reserved.remove(uid(pod)) })
}

func (p *deletedInCycle) Reserve(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) *fwk.Status {
	p.reserved.add(uid(pod))
	return nil
}

func (p *deletedInCycle) Unreserve(context.Context, fwk.CycleState, *v1.Pod, string) {}

// relabelledPod indexes bound pods by their labels, and keeps the old entry of one whose labels change.
type relabelledPod struct{ byLabels set }

func (p *relabelledPod) Name() string { return "relabelledPod" }

func (p *relabelledPod) start(handle fwk.Handle) {
	key := func(pod *v1.Pod) string { return fmt.Sprint(pod.UID, pod.Labels) }
	seen := func(pod *v1.Pod) {
		if pod.Spec.NodeName != "" {
			p.byLabels.add(key(pod))
		}
	}
	watchPods(handle, seen, func(pod *v1.Pod) { p.byLabels.remove(key(pod)) })
}

// deletedPreemptor keeps a pod that was nominated for a node after preemption, and then never bound.
type deletedPreemptor struct{ nominated set }

func (p *deletedPreemptor) Name() string { return "deletedPreemptor" }

func (p *deletedPreemptor) start(handle fwk.Handle) {
	seen := func(pod *v1.Pod) {
		if pod.Spec.NodeName != "" {
			p.nominated.remove(uid(pod))
		} else if pod.Status.NominatedNodeName != "" && pod.Spec.Priority != nil && *pod.Spec.Priority > 0 {
			p.nominated.add(uid(pod))
		}
	}
	watchPods(handle, seen, ignore)
}

func exists(handle fwk.Handle, pod *v1.Pod) bool {
	now, err := handle.SharedInformerFactory().Core().V1().Pods().Lister().Pods(pod.Namespace).Get(pod.Name)
	return err == nil && now.UID == pod.UID
}
