package main

import (
	"bytes"
	"runtime"
	"slices"
	"sync"
)

// A goroutine in one of these states has nothing to do until something wakes it.
var waitingStates = []string{"select", "chan receive", "IO wait", "sleep", "sync.Cond.Wait", "sync.WaitGroup.Wait"}

var (
	apiRequestFrame = []byte("k8s.io/client-go/rest.(*Request).Do(") // a bind or an Event is under way
	ownServerFrame  = []byte("created by net/http.(*connReader)")    // it watches the harness's connection
	pingFrame       = []byte("ClientConn).healthCheck")              // a skip of the clock would time it out
	informerFrame   = []byte("cache.(*Reflector).Run")
	watchingFrame   = []byte("cache.(*Reflector).ListAndWatch")
)

// The buffer is kept, so that looking adds nothing to the heap that is being measured. It has room for
// some 8,000 goroutines before it has to grow.
var (
	stacks     = make([]byte, 8<<20)
	stacksLock sync.Mutex
)

// busyStacks yields the stack of each goroutine that has work. All stacks are read with the world stopped,
// and a message in a queue would have woken its reader, so no work can hide between two goroutines.
func busyStacks(yield func([]byte) bool) {
	stacksLock.Lock()
	defer stacksLock.Unlock()
	size := runtime.Stack(stacks, true)
	for size == len(stacks) {
		stacks = make([]byte, 2*size)
		size = runtime.Stack(stacks, true)
	}
	_, others, _ := bytes.Cut(stacks[:size], []byte("\n\n")) // the first stack is the caller's
	for stack := range bytes.SplitSeq(others, []byte("\n\n")) {
		_, state, _ := bytes.Cut(stack, []byte("["))
		waiting := slices.ContainsFunc(waitingStates, func(name string) bool { return bytes.HasPrefix(state, []byte(name)) })
		hasWork := awaitsAPIServer(stack) || !waiting && !bytes.Contains(stack, ownServerFrame)
		if hasWork && !yield(stack) {
			return
		}
	}
}

// awaitsAPIServer also covers an informer that has lost its watch, and sleeps before it lists again.
func awaitsAPIServer(stack []byte) bool {
	has := func(frame []byte) bool { return bytes.Contains(stack, frame) }
	return has(apiRequestFrame) || has(pingFrame) || has(informerFrame) && !has(watchingFrame)
}

// busy returns the number of goroutines that have work.
func busy() (count int) {
	for range busyStacks {
		count++
	}
	return count
}
