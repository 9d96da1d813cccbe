package main

import (
	"context"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
)

const budgetLabel = "example.com/budget"

// budgets lets only so many pods run under each Budget. With loses, a pod that fails after Reserve never gives
// its place back. That leaks no memory, since the count goes with the Budget.
type budgets struct {
	name    string
	loses   bool
	store   cache.Store
	mutex   sync.Mutex
	used    map[string]int64
	charged map[types.UID]string
}

func init() {
	for name, loses := range map[string]bool{"Budgets": false, "BudgetsLosingRoom": true} {
		options = append(options, app.WithPlugin(name,
			func(ctx context.Context, _ runtime.Object, handle framework.Handle) (framework.Plugin, error) {
				return newBudgets(ctx, handle, name, loses), nil
			}))
	}
}

func newBudgets(ctx context.Context, handle framework.Handle, name string, loses bool) *budgets {
	factory := dynamicinformer.NewDynamicSharedInformerFactory(dynamic.NewForConfigOrDie(handle.KubeConfig()), 0)
	informer := factory.ForResource(schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "budgets"}).Informer()
	b := &budgets{name: name, loses: loses, store: informer.GetStore(), used: map[string]int64{}, charged: map[types.UID]string{}}
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(object any) {
		key, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(object)
		b.mutex.Lock()
		defer b.mutex.Unlock()
		delete(b.used, key)
	}})
	_, _ = handle.SharedInformerFactory().Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			b.release(object.(*v1.Pod), true)
		},
	})
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return b
}

func (b *budgets) Name() string { return b.name }

func (b *budgets) Reserve(_ context.Context, _ framework.CycleState, pod *v1.Pod, _ string) *framework.Status {
	if pod.Labels[budgetLabel] == "" {
		return nil
	}
	key := pod.Namespace + "/" + pod.Labels[budgetLabel]
	object, found, _ := b.store.GetByKey(key)
	if !found {
		return framework.NewStatus(framework.Unschedulable, "no such budget")
	}
	limit, _, _ := unstructured.NestedInt64(object.(*unstructured.Unstructured).Object, "spec", "pods")
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.used[key] >= limit {
		return framework.NewStatus(framework.Unschedulable, "over budget")
	}
	b.used[key]++
	b.charged[pod.UID] = key
	return nil
}

func (b *budgets) Unreserve(_ context.Context, _ framework.CycleState, pod *v1.Pod, _ string) {
	b.release(pod, !b.loses)
}

func (b *budgets) release(pod *v1.Pod, refunds bool) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if key, found := b.charged[pod.UID]; found && refunds && b.used[key] > 0 {
		b.used[key]--
	}
	delete(b.charged, pod.UID)
}
