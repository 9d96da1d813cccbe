package main

import (
	"log"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/yunikorn-k8shim/pkg/cache"
	"github.com/apache/yunikorn-scheduler-interface/lib/go/api"
	"github.com/apache/yunikorn-scheduler-interface/lib/go/si"
)

// relay stands between the shim and the core. It counts their messages, and can delay the core's reply
// that allocates a pod. It keeps nothing for a pod once the pod's hold is released.
type relay struct {
	shim     *cache.Context
	callback api.ResourceManagerCallback // the shim's own

	messages              atomic.Int64
	applicationsCompleted atomic.Int64
	racesCrossed          atomic.Int64 // replies that reached the shim after it had ended their task
	repliesDropped        atomic.Int64 // those of them whose task the shim had also forgotten

	lock  sync.Mutex
	armed map[string]bool       // by NAMESPACE/NAME, until the pod's reply comes or the hold is released
	held  map[string]*heldReply // by NAMESPACE/NAME, until the hold is released
}

type heldReply struct {
	allocation *si.Allocation
	releases   []*si.AllocationRelease // what the core has said of it since, which must not overtake it
}

func newRelay() *relay {
	return &relay{armed: map[string]bool{}, held: map[string]*heldReply{}}
}

func (r *relay) arm(pod string) {
	r.lock.Lock()
	defer r.lock.Unlock()
	if r.held[pod] == nil {
		r.armed[pod] = true
	}
}

func (r *relay) heldPods() []string {
	r.lock.Lock()
	defer r.lock.Unlock()
	return slices.AppendSeq([]string{}, maps.Keys(r.held))
}

// release withdraws a hold, and reports whether a reply was being held. With fail, the pod's task
// fails as it does after a failed bind.
func (r *relay) release(pod string, fail bool) bool {
	r.lock.Lock()
	defer r.lock.Unlock()
	reply := r.held[pod]
	delete(r.armed, pod)
	delete(r.held, pod)
	if reply == nil {
		return false
	}
	response := &si.AllocationResponse{New: []*si.Allocation{reply.allocation}, Released: reply.releases}
	if task := r.task(reply.allocation); fail && task != nil && !completed(task) {
		task.FailWithEvent("the workload failed this pod's allocation", "PodBindFailure")
		response.New = nil
	}
	if err := r.deliver(response); err != nil {
		log.Printf("the shim refused the allocation of %s: %v", pod, err)
	}
	return true
}

// deliver passes a response to the shim. The caller holds the lock, so responses keep their order.
func (r *relay) deliver(response *si.AllocationResponse) error {
	r.messages.Add(1)
	for _, allocation := range response.New {
		if task := r.task(allocation); task == nil {
			r.racesCrossed.Add(1)
			r.repliesDropped.Add(1)
		} else if completed(task) {
			r.racesCrossed.Add(1)
		}
	}
	return r.callback.UpdateAllocation(response)
}

// holdAllocation keeps an allocation back if its pod has a hold, and reports whether it did.
func (r *relay) holdAllocation(allocation *si.Allocation) bool {
	pod := r.shim.GetSchedulerCache().GetPod(allocation.AllocationKey)
	if pod == nil {
		return false
	}
	name := pod.Namespace + "/" + pod.Name
	if !r.armed[name] {
		return false
	}
	delete(r.armed, name)
	r.held[name] = &heldReply{allocation: allocation}
	return true
}

// holdRelease queues a release behind its allocation if that is held, and reports whether it did.
func (r *relay) holdRelease(release *si.AllocationRelease) bool {
	for _, reply := range r.held {
		if reply.allocation.AllocationKey == release.AllocationKey {
			reply.releases = append(reply.releases, release)
			return true
		}
	}
	return false
}

func (r *relay) task(allocation *si.Allocation) *cache.Task {
	if application := r.shim.GetApplication(allocation.ApplicationID); application != nil {
		return application.GetTask(allocation.AllocationKey)
	}
	return nil
}

func completed(task *cache.Task) bool {
	return task.GetTaskState() == cache.TaskStates().Completed
}

// toCore is the core as the shim sees it.
type toCore struct {
	api.SchedulerAPI
	relay *relay
}

func (c toCore) RegisterResourceManager(
	request *si.RegisterResourceManagerRequest, callback api.ResourceManagerCallback,
) (*si.RegisterResourceManagerResponse, error) {
	c.relay.callback = callback
	return c.SchedulerAPI.RegisterResourceManager(request, toShim{callback, c.relay})
}

func (c toCore) UpdateAllocation(request *si.AllocationRequest) error {
	c.relay.messages.Add(1)
	return c.SchedulerAPI.UpdateAllocation(request)
}

func (c toCore) UpdateApplication(request *si.ApplicationRequest) error {
	c.relay.messages.Add(1)
	return c.SchedulerAPI.UpdateApplication(request)
}

// toShim is the shim as the core sees it.
type toShim struct {
	api.ResourceManagerCallback
	relay *relay
}

// UpdateAllocation never waits for a hold: the core would then stop, and could not act on a deletion.
func (s toShim) UpdateAllocation(response *si.AllocationResponse) error {
	s.relay.lock.Lock()
	defer s.relay.lock.Unlock()
	return s.relay.deliver(&si.AllocationResponse{
		New:                 slices.DeleteFunc(slices.Clone(response.New), s.relay.holdAllocation),
		Released:            slices.DeleteFunc(slices.Clone(response.Released), s.relay.holdRelease),
		RejectedAllocations: response.RejectedAllocations,
	})
}

func (s toShim) UpdateApplication(response *si.ApplicationResponse) error {
	s.relay.messages.Add(1)
	for _, application := range response.Updated {
		if application.State == cache.ApplicationStates().Completed {
			s.relay.applicationsCompleted.Add(1)
		}
	}
	return s.ResourceManagerCallback.UpdateApplication(response)
}
