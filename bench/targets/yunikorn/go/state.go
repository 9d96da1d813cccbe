package main

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/apache/yunikorn-core/pkg/common/resources"
	"github.com/apache/yunikorn-core/pkg/scheduler"
	"github.com/apache/yunikorn-k8shim/pkg/cache"
)

type yunikorn struct {
	core  *scheduler.ClusterContext
	shim  *cache.Context
	relay *relay
}

// progress is how far the scheduler has got with what it was sent.
type progress struct {
	HasSentinel  bool     `json:"has_sentinel"`
	Nodes        int      `json:"nodes"`
	NodeVersions int64    `json:"node_versions"` // the sum of the nodes' resource versions
	Held         []string `json:"held"`
	PendingAsks  bool     `json:"pending_asks"`
	AwaitsTick   bool     `json:"awaits_tick"` // the shim's next scheduling tick has something to do
	Busy         int      `json:"busy"`
	Messages     int64    `json:"messages"`
}

// unfinished is what keeps the scheduler from being quiet.
type unfinished struct {
	Stacks       []string          `json:"stacks"`
	Applications map[string]string `json:"applications"` // those that await a tick, each with its state
}

// totals are the scheduler's counts and charges.
type totals struct {
	Counters     map[string]int64 `json:"counters"`
	Gauges       map[string]int   `json:"gauges"`
	NodeCharges  map[string]int64 `json:"node_charges"`
	QueueCharges map[string]int64 `json:"queue_charges"`
	Completing   int              `json:"completing"` // applications that are idle, and so will complete
	Finished     int              `json:"finished"`   // those that the core keeps only until they expire
}

func (y *yunikorn) progress(sentinelUID string) progress {
	now := progress{Held: y.relay.heldPods()}
	known := y.shim.GetSchedulerCache()
	now.HasSentinel = known.GetPod(sentinelUID) != nil
	known.LockForReads()
	for _, info := range known.GetNodesInfoMap() {
		version, _ := strconv.ParseInt(info.Node().ResourceVersion, 10, 64)
		now.Nodes++
		now.NodeVersions += version
	}
	known.UnlockForReads()
	for _, partition := range y.core.GetPartitionMapClone() {
		now.PendingAsks = now.PendingAsks || !resources.IsZero(partition.GetQueue("root").GetPendingResource())
	}
	now.AwaitsTick = slices.ContainsFunc(y.shim.GetAllApplications(), awaitsTick)
	now.Busy = busy() // after the caches, so that it covers the handlers that filled them
	now.Messages = y.relay.messages.Load()
	return now
}

func (y *yunikorn) unfinished() unfinished {
	found := unfinished{[]string{}, map[string]string{}}
	for stack := range busyStacks {
		if !bytes.Contains(stack, []byte("net/http.(*conn).serve(")) { // an earlier question, stuck in its turn
			found.Stacks = append(found.Stacks, string(stack))
		}
	}
	if len(found.Stacks) > 0 {
		return found // one of them may hold a lock that the applications need
	}
	for _, application := range y.shim.GetAllApplications() {
		if awaitsTick(application) {
			found.Applications[application.GetApplicationID()] = application.GetApplicationState()
		}
	}
	return found
}

func awaitsTick(application *cache.Application) bool {
	states := cache.ApplicationStates()
	switch application.GetApplicationState() {
	case states.New, states.Accepted:
		return true
	case states.Running:
		return len(application.GetNewTasks()) > 0
	}
	return false
}

func (y *yunikorn) totals() totals {
	onNodes, inQueues := resources.NewResource(), resources.NewResource()
	applications, allocations, completing, finished := 0, 0, 0, 0
	for _, partition := range y.core.GetPartitionMapClone() {
		for _, node := range partition.GetNodes() {
			onNodes.AddTo(node.GetAllocatedResource())
			onNodes.AddTo(node.GetOccupiedResource())
		}
		inQueues.AddTo(partition.GetQueue("root").GetAllocatedResource())
		for _, application := range partition.GetApplications() {
			applications++
			if application.IsCompleting() {
				completing++
			}
		}
		finished += len(partition.GetCompletedApplications()) + len(partition.GetRejectedApplications())
		allocations += partition.GetTotalAllocationCount()
	}
	return totals{
		Counters: map[string]int64{
			"applications_completed": y.relay.applicationsCompleted.Load(),
			"races_crossed":          y.relay.racesCrossed.Load(),
			"late_replies_dropped":   y.relay.repliesDropped.Load(),
		},
		Gauges: map[string]int{
			"shim_applications": len(y.shim.GetAllApplications()),
			"core_applications": applications,
			"core_allocations":  allocations,
		},
		NodeCharges:  onNodes.DAOMap(),
		QueueCharges: inQueues.DAOMap(),
		Completing:   completing,
		Finished:     finished,
	}
}
