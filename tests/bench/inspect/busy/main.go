// Never rests: it computes and allocates without a pause. With the argument leak, one map keeps growing.
// It counts the SIGUSR1s that it gets, and prints the count for each line of its input.
package main

import (
	"bufio"
	"container/list"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

type session struct {
	token string
	notes []string
}

type worker interface{ step(int) }

type broker struct {
	mutex    sync.Mutex
	leaks    bool
	sessions map[string]*session
	recent   list.List
	stamps   map[string]time.Time
	catalog  [][]byte
}

func (b *broker) step(number int) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	name := fmt.Sprint("hunter2-", number)
	b.sessions[name] = &session{name, make([]string, 64)}
	if !b.leaks {
		delete(b.sessions, fmt.Sprint("hunter2-", number-100))
	}
	b.stamps[name] = time.Now()
	if b.recent.PushBack(name); b.recent.Len() > 300 {
		b.recent.Remove(b.recent.Front())
	}
}

// churn leaves a pointer to a large dead value far down its stack, and then keeps running above it.
func churn() {
	for {
		descend(40)
		for spin := 0; spin < 3_000_000; spin++ {
			spins.Add(1)
		}
	}
}

//go:noinline
func descend(depth int) int {
	if depth > 0 {
		return descend(depth-1) + 1
	}
	scratch := make([][]byte, 64)
	for index := range scratch {
		scratch[index] = make([]byte, 64<<10)
	}
	return len(scratch[int(spins.Load())%64])
}

var (
	spins, signals atomic.Int64
	workers        []worker
)

func main() {
	own := &broker{leaks: len(os.Args) > 1, sessions: map[string]*session{}, stamps: map[string]time.Time{}}
	for range 2000 {
		own.catalog = append(own.catalog, make([]byte, 4096))
	}
	workers = []worker{own, own}
	heard := make(chan os.Signal, 1000)
	signal.Notify(heard, syscall.SIGUSR1)
	go func() {
		for range heard {
			signals.Add(1)
		}
	}()
	go churn()
	go func() {
		for number := 0; ; number++ {
			workers[number%2].step(number)
			time.Sleep(2 * time.Millisecond)
		}
	}()
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println(signals.Load())
	}
}
