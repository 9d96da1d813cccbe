package main

import (
	"context"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
)

const (
	gangName              = "SchedleakGang"
	defaultTimeoutSeconds = 60
)

// gang makes members wait at Permit until enough of them have a node, as the model's gang plugin does.
// A pod joins with the labels gang (a name) and gang-size; gang-timeout is in seconds. The plugin has no state:
// it counts members in the scheduler's snapshot, and reaches only the waiting pods that its profile is shown.
type gang struct{ handle Handle }

func newGang(_ context.Context, _ runtime.Object, handle Handle) (Plugin, error) {
	return &gang{handle}, nil
}

func (g *gang) Name() string { return gangName }

func (g *gang) Permit(_ context.Context, _ CycleState, pod *v1.Pod, _ string) (*Status, time.Duration) {
	if !isMember(pod) {
		return nil, 0
	}
	placed := 1.0 // the snapshot is older than this pod's own place
	err := forEachPlacedPod(g.handle, func(other *v1.Pod) {
		if other.UID != pod.UID && sameGang(pod, other) {
			placed++
		}
	})
	if err != nil {
		return asStatus(err), 0
	}
	if placed < number(pod, "gang-size", 1) {
		klog.InfoS("Gang member waits", "pod", klog.KObj(pod)) // the harness reads this line
		seconds := min(number(pod, "gang-timeout", defaultTimeoutSeconds), longestPermit.Seconds())
		return newStatus(codeWait), time.Duration(seconds * float64(time.Second))
	}
	g.forEachWaitingMember(pod, func(member WaitingPod) { member.Allow(gangName) })
	return nil, 0
}

func (g *gang) Reserve(context.Context, CycleState, *v1.Pod, string) *Status { return nil }

// Unreserve rejects the others, since one member has failed.
func (g *gang) Unreserve(_ context.Context, _ CycleState, pod *v1.Pod, _ string) {
	if isMember(pod) {
		logWaitEnded(pod)
		g.forEachWaitingMember(pod, func(member WaitingPod) { member.Reject(gangName, "a member failed") })
	}
}

func (g *gang) forEachWaitingMember(pod *v1.Pod, act func(WaitingPod)) {
	g.handle.IterateOverWaitingPods(func(waiting WaitingPod) {
		if sameGang(pod, waiting.GetPod()) {
			logWaitEnded(waiting.GetPod())
			act(waiting)
		}
	})
}

// events requeues a rejected member when another member is bound.
func (g *gang) events() []ClusterEventWithHint {
	hint := func(_ klog.Logger, pod *v1.Pod, _, added any) (QueueingHint, error) {
		if other, ok := added.(*v1.Pod); ok && other.Spec.NodeName != "" && sameGang(pod, other) {
			return hintQueue, nil
		}
		return hintSkip, nil
	}
	return []ClusterEventWithHint{{Event: podAdded, QueueingHintFn: hint}}
}

func logWaitEnded(pod *v1.Pod) {
	klog.InfoS("Gang member waits no longer", "pod", klog.KObj(pod)) // the harness reads this line
}

func isMember(pod *v1.Pod) bool {
	_, found := pod.Labels["gang-size"]
	return found
}

func sameGang(member, other *v1.Pod) bool {
	return isMember(other) && other.Namespace == member.Namespace && other.Labels["gang"] == member.Labels["gang"]
}

func number(pod *v1.Pod, label string, fallback float64) float64 {
	if value, err := strconv.ParseFloat(pod.Labels[label], 64); err == nil {
		return value
	}
	return fallback
}
