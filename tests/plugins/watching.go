package main

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
)

// registerPair offers a plugin twice: as NAME with its bug, and as NAMEFixed without.
func registerPair(name string, build func(context.Context, base) framework.Plugin) {
	for name, fixed := range map[string]bool{name: false, name + "Fixed": true} {
		options = append(options, app.WithPlugin(name,
			func(ctx context.Context, _ runtime.Object, handle framework.Handle) (framework.Plugin, error) {
				return build(ctx, base{name, fixed, handle}), nil
			}))
	}
}

type base struct {
	name   string
	fixed  bool
	handle framework.Handle
}

func (b base) Name() string { return b.name }

// watch keeps a copy of a custom resource of the group example.com.
func (b base) watch(ctx context.Context, plural string) resources {
	factory := dynamicinformer.NewDynamicSharedInformerFactory(dynamic.NewForConfigOrDie(b.handle.KubeConfig()), 0)
	informer := factory.ForResource(schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: plural}).Informer()
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return resources{informer.GetStore()}
}

// onPodGone also tells of a deletion that the watch missed, and of a pod that another has replaced.
func (b base) onPodGone(gone func(*v1.Pod)) {
	_, _ = b.handle.SharedInformerFactory().Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		UpdateFunc: func(before, after any) {
			if before.(*v1.Pod).UID != after.(*v1.Pod).UID {
				gone(before.(*v1.Pod))
			}
		},
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			gone(object.(*v1.Pod))
		},
	})
}

// isGone says whether a pod has left in the middle of its cycle, so that no deletion is to come.
func (b base) isGone(pod *v1.Pod) bool {
	live, err := b.handle.SharedInformerFactory().Core().V1().Pods().Lister().Pods(pod.Namespace).Get(pod.Name)
	return err != nil || live.UID != pod.UID
}

type resources struct{ store cache.Store }

// number returns a field of an object's spec, and whether there is such an object.
func (r resources) number(key, field string) (int64, bool) {
	object, found, _ := r.store.GetByKey(key)
	if !found {
		return 0, false
	}
	value, _, _ := unstructured.NestedInt64(object.(*unstructured.Unstructured).Object, "spec", field)
	return value, true
}

// referredBy returns the key of the object that one of a pod's labels or annotations names, or nothing.
func referredBy(pod *v1.Pod, name string) string {
	if name == "" {
		return ""
	}
	return pod.Namespace + "/" + name
}
