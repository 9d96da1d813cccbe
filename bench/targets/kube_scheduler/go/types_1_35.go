package main

// From 1.35, all of the framework is in k8s.io/kube-scheduler.

import (
	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

type (
	Plugin               = fwk.Plugin
	Handle               = fwk.Handle
	WaitingPod           = fwk.WaitingPod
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
	_ fwk.ReservePlugin     = &hold{}
	_ fwk.PermitPlugin      = &hold{}
	_ fwk.PreBindPlugin     = &hold{}
	_ fwk.ReservePlugin     = &gang{}
	_ fwk.PermitPlugin      = &gang{}
	_ fwk.EnqueueExtensions = &gang{}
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
