package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
)

const (
	holdName       = "SchedleakHold"
	refusal        = "failed by the workload"
	longestPermit  = 15 * time.Minute // the framework's own limit
	permitStateKey = holdName + "/permit"
)

// hold stops a pod at a stage for as long as the harness says. It has no state of its own: all that it knows
// of a held pod is one connection, which closes when the pod moves on.
//
// The plugin sends "STAGE NAMESPACE/NAME". The harness answers "pass" at once, or else "held" and later "pass"
// or "fail". The plugin hangs up only after it has acted, so the harness knows when a release has taken effect.
type hold struct {
	Address  string   `json:"address"`
	CertFile string   `json:"certFile"`
	KeyFile  string   `json:"keyFile"`
	Resource string   `json:"resource"` // only pods with a limit on it can be held
	Stages   []string `json:"stages"`

	handle      Handle
	credentials *tls.Config
}

func newHold(_ context.Context, args runtime.Object, handle Handle) (Plugin, error) {
	h := &hold{handle: handle}
	if err := frameworkruntime.DecodeInto(args, h); err != nil {
		return nil, err
	}
	pair, err := tls.LoadX509KeyPair(h.CertFile, h.KeyFile)
	if err != nil {
		return nil, err
	}
	own, err := x509.ParseCertificate(pair.Certificate[0])
	if err != nil {
		return nil, err
	}
	h.credentials = &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}
	h.credentials.RootCAs.AddCert(own)
	return h, nil
}

func (h *hold) Name() string { return holdName }

func (h *hold) Reserve(ctx context.Context, _ CycleState, pod *v1.Pod, _ string) *Status {
	return h.block(ctx, "reserve", pod)
}

// Unreserve ends a hold at Permit whose pod was rejected, preempted or deleted while it waited.
func (h *hold) Unreserve(_ context.Context, state CycleState, _ *v1.Pod, _ string) {
	if data, err := state.Read(permitStateKey); err == nil {
		data.(permitState).cancel()
	}
}

func (h *hold) Permit(_ context.Context, state CycleState, pod *v1.Pod, _ string) (*Status, time.Duration) {
	held, err := h.ask("permit", pod)
	if held == nil {
		return asStatus(err), 0
	}
	// The scheduling cycle's own context ends before the wait begins.
	ctx, cancel := context.WithCancel(context.Background())
	state.Write(permitStateKey, permitState{cancel})
	go func(uid types.UID) {
		defer cancel()
		defer held.Close()
		h.answerPermit(ctx, uid, held.awaitRelease(ctx))
	}(pod.UID)
	return newStatus(codeWait), longestPermit
}

// answerPermit allows or rejects a pod. The framework lists it as waiting only some time after Permit returns.
func (h *hold) answerPermit(ctx context.Context, uid types.UID, failure error) {
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		if waiting := h.handle.GetWaitingPod(uid); waiting != nil {
			if failure == nil {
				waiting.Allow(holdName)
			} else {
				waiting.Reject(holdName, failure.Error())
			}
			return
		}
	}
}

// preFlight skips PreBind where it can, since otherwise the scheduler writes a nomination for the pod.
func (h *hold) preFlight(ctx context.Context, pod *v1.Pod) *Status {
	if status := h.block(ctx, "prebind-preflight", pod); status != nil || h.mayHold("prebind", pod) {
		return status
	}
	return newStatus(codeSkip)
}

func (h *hold) PreBind(ctx context.Context, _ CycleState, pod *v1.Pod, _ string) *Status {
	return h.block(ctx, "prebind", pod)
}

func (h *hold) block(ctx context.Context, stage string, pod *v1.Pod) *Status {
	held, err := h.ask(stage, pod)
	if held == nil {
		return asStatus(err)
	}
	defer held.Close()
	return asStatus(held.awaitRelease(ctx))
}

func (h *hold) mayHold(stage string, pod *v1.Pod) bool {
	_, marked := pod.Spec.Containers[0].Resources.Limits[v1.ResourceName(h.Resource)]
	return marked && slices.Contains(h.Stages, stage)
}

// ask returns nil if the pod is not held.
func (h *hold) ask(stage string, pod *v1.Pod) (*heldPod, error) {
	if !h.mayHold(stage, pod) {
		return nil, nil
	}
	connection, err := tls.Dial("tcp", h.Address, h.credentials)
	if err != nil {
		return nil, err
	}
	held := &heldPod{connection, bufio.NewReaderSize(connection, 16)}
	fmt.Fprintf(connection, "%s %s/%s\n", stage, pod.Namespace, pod.Name) // a failure shows in the read
	answer, err := held.answers.ReadString('\n')
	if answer != "held\n" {
		held.Close()
		return nil, err
	}
	return held, nil
}

type heldPod struct {
	net.Conn
	answers *bufio.Reader
}

// awaitRelease returns nil if the stage is to pass. From 1.36, preemption cancels the context of a PreBind.
func (p *heldPod) awaitRelease(ctx context.Context) error {
	stop := context.AfterFunc(ctx, func() { p.Close() })
	defer stop()
	answer, err := p.answers.ReadString('\n')
	if err == nil && answer != "pass\n" {
		return errors.New(refusal)
	}
	return err
}

type permitState struct{ cancel context.CancelFunc }

func (s permitState) Clone() StateData { return s }
