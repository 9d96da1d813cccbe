package main

import (
	"context"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/kube-scheduler/framework"
)

func init() {
	leaking["IgnoresTombstones"] = func(_ context.Context, h framework.Handle) behaviour { return newOwners(h, false) }
	sound["ReadsTombstones"] = func(_ context.Context, h framework.Handle) behaviour { return newOwners(h, true) }
}

// owners follows every pod from its informer's first event to its last.
type owners struct {
	mutex      sync.Mutex
	namespaces map[types.UID]string
}

func newOwners(handle framework.Handle, readsTombstones bool) behaviour {
	o := &owners{namespaces: map[types.UID]string{}}
	_, _ = handle.SharedInformerFactory().Core().V1().Pods().Informer().AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) {
			o.mutex.Lock()
			defer o.mutex.Unlock()
			o.namespaces[object.(*v1.Pod).UID] = object.(*v1.Pod).Namespace
		},
		DeleteFunc: func(object any) {
			if tombstone, missed := object.(toolscache.DeletedFinalStateUnknown); missed && readsTombstones {
				object = tombstone.Obj
			}
			if pod, ok := object.(*v1.Pod); ok {
				o.mutex.Lock()
				defer o.mutex.Unlock()
				delete(o.namespaces, pod.UID)
			}
		},
	})
	return o
}

func (*owners) bound(*v1.Pod, string) {}
