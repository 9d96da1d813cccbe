// An operator that gives each Backup a ConfigMap and marks it Ready. It has one leak, on purpose.
package main

import (
	"context"
	"flag"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// BackupReconciler has one worker, so its map needs no lock.
type BackupReconciler struct {
	client.Client
	forget  bool
	readyAt map[types.NamespacedName]time.Time
}

func newBackup() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Backup"}}
}

func (r *BackupReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	backup := newBackup()
	if err := r.Get(ctx, request.NamespacedName, backup); err != nil {
		if r.forget { // without this, the entry of a deleted Backup stays for ever
			delete(r.readyAt, request.NamespacedName)
		}
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if _, done := r.readyAt[request.NamespacedName]; done {
		return ctrl.Result{}, nil
	}
	plan := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: request.Namespace, Name: request.Name}}
	if err := ctrl.SetControllerReference(backup, plan, r.Scheme()); err != nil {
		return ctrl.Result{}, err
	}
	if err := r.Create(ctx, plan); client.IgnoreAlreadyExists(err) != nil {
		return ctrl.Result{}, err
	}
	backup.Object["status"] = map[string]any{"conditions": []any{map[string]any{"type": "Ready", "status": "True"}}}
	if err := r.Status().Update(ctx, backup); err != nil {
		return ctrl.Result{}, err
	}
	r.readyAt[request.NamespacedName] = time.Now()
	return ctrl.Result{}, nil
}

func main() {
	metrics := flag.String("metrics-bind-address", "0", "where to serve metrics, or 0 for nowhere")
	pprof := flag.String("pprof-bind-address", "0", "where to serve profiles, or 0 for nowhere")
	forget := flag.Bool("forget", false, "forget deleted Backups, which ends the leak")
	flag.Parse()
	ctrl.SetLogger(zap.New())

	options := ctrl.Options{Metrics: server.Options{BindAddress: *metrics}, PprofBindAddress: *pprof}
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), options)
	if err != nil {
		log.Fatal(err)
	}
	reconciler := &BackupReconciler{manager.GetClient(), *forget, map[types.NamespacedName]time.Time{}}
	if err := ctrl.NewControllerManagedBy(manager).For(newBackup()).Complete(reconciler); err != nil {
		log.Fatal(err)
	}
	if err := manager.Start(ctrl.SetupSignalHandler()); err != nil {
		log.Fatal(err)
	}
}
