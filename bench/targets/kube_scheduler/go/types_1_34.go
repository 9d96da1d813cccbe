package main

// In 1.34, half of the framework has moved to k8s.io/kube-scheduler.

import (
	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

type (
	Plugin               = framework.Plugin
	Handle               = framework.Handle
	WaitingPod           = framework.WaitingPod
	CycleState           = fwk.CycleState
	StateData            = fwk.StateData
	Status               = fwk.Status
	QueueingHint         = fwk.QueueingHint
	ClusterEventWithHint = fwk.ClusterEventWithHint
)

const (
	codeWait  = fwk.Wait
	codeSkip  = fwk.Skip
	hintQueue = fwk.Queue
	hintSkip  = fwk.QueueSkip
)

var (
	newStatus = fwk.NewStatus
	asStatus  = fwk.AsStatus
	podAdded  = fwk.ClusterEvent{Resource: fwk.Pod, ActionType: fwk.Add}
)

// A plugin whose method has the wrong shape would compile, and silently miss that stage.
var (
	_ framework.ReservePlugin     = &hold{}
	_ framework.PermitPlugin      = &hold{}
	_ framework.PreBindPlugin     = &hold{}
	_ framework.ReservePlugin     = &gang{}
	_ framework.PermitPlugin      = &gang{}
	_ framework.EnqueueExtensions = &gang{}
)

func forEachPlacedPod(handle Handle, visit func(*v1.Pod)) error {
	nodes, err := handle.SnapshotSharedLister().NodeInfos().List()
	for _, node := range nodes {
		for _, info := range node.GetPods() {
			visit(info.GetPod())
		}
	}
	return err
}
