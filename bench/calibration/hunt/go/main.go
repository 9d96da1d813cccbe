// kube-scheduler with plugins whose truth is known: six that leak on one path each, and four that are sound.
package main

import (
	"context"
	"os"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/cli"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
)

type plugin interface {
	fwk.Plugin
	start(fwk.Handle)
}

func main() {
	var options []app.Option
	for _, each := range []plugin{
		&failedBind{}, &deletedNode{}, &deletedWaiter{}, &deletedInCycle{}, &relabelledPod{}, &deletedPreemptor{},
		&soundTracker{}, &soundRecent{}, &soundExpiring{}, &soundBatch{},
	} {
		var once sync.Once // all profiles share one instance
		factory := func(_ context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
			once.Do(func() { each.start(handle) })
			return each, nil
		}
		options = append(options, app.WithPlugin(each.Name(), factory))
	}
	os.Exit(cli.Run(app.NewSchedulerCommand(options...)))
}

// A set is safe for concurrent use, and its zero value is empty.
type set struct {
	mutex   sync.Mutex
	members map[string]bool
}

func (s *set) add(key string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.members == nil {
		s.members = map[string]bool{}
	}
	s.members[key] = true
}

func (s *set) remove(key string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.members, key)
}

func uid(pod *v1.Pod) string { return string(pod.UID) }

// watch calls `seen` for each object that is added or changed, and `gone` for each that is deleted.
func watch[T any](informer cache.SharedIndexInformer, seen, gone func(T)) {
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { seen(object.(T)) },
		UpdateFunc: func(_, object any) { seen(object.(T)) },
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			gone(object.(T))
		},
	})
}

func watchPods(handle fwk.Handle, seen, gone func(*v1.Pod)) {
	watch(handle.SharedInformerFactory().Core().V1().Pods().Informer(), seen, gone)
}

func ignore[T any](T) {}
