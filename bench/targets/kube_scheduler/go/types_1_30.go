package main

// Up to 1.33, all of the framework is in k8s.io/kubernetes.

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

type (
	Plugin               = framework.Plugin
	Handle               = framework.Handle
	WaitingPod           = framework.WaitingPod
	CycleState           = *framework.CycleState
	StateData            = framework.StateData
	Status               = framework.Status
	QueueingHint         = framework.QueueingHint
	ClusterEventWithHint = framework.ClusterEventWithHint
)

const (
	codeWait  = framework.Wait
	codeSkip  = framework.Skip
	hintQueue = framework.Queue
	hintSkip  = framework.QueueSkip
)

var (
	newStatus = framework.NewStatus
	asStatus  = framework.AsStatus
	podAdded  = framework.ClusterEvent{Resource: framework.Pod, ActionType: framework.Add}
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
		for _, info := range node.Pods {
			visit(info.Pod)
		}
	}
	return err
}
