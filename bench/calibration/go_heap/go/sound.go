package main

import (
	"bytes"
	"container/list"
	"sync"
	"time"
)

var sound = map[string]maker{
	"lru":            func(n int) behaviour { return &lru{n, map[string]*list.Element{}, list.New()} },
	"ring":           func(n int) behaviour { return &ring{make([]any, n)} },
	"window":         func(n int) behaviour { return &window{limit: n} },
	"batch":          func(n int) behaviour { return &batch{limit: n} },
	"batch-of-pods":  func(n int) behaviour { return &batchOfPods{limit: n} },
	"generations":    func(n int) behaviour { return &generations{limit: n, young: map[string]bool{}} },
	"few-keys":       func(n int) behaviour { return &fewKeys{int64(n), map[int64]*int64{}} },
	"pool":           func(n int) behaviour { return &pooled{size: n} },
	"expiry":         func(n int) behaviour { return &expiry{lifetime: time.Duration(n) * time.Millisecond} },
	"full-channel":   func(n int) behaviour { return &fullChannel{make(chan string, n)} },
	"late-table":     func(n int) behaviour { return &lateTable{at: int64(n)} },
	"workers":        func(n int) behaviour { return &workers{make(chan struct{}, n), make(chan string)} },
	"stopped-timers": func(int) behaviour { return stoppedTimers{} },
}

type lru struct {
	limit    int
	elements map[string]*list.Element
	order    *list.List
}

func (c *lru) add(e event) {
	c.elements[e.name] = c.order.PushFront(e.name)
	if c.order.Len() > c.limit {
		delete(c.elements, c.order.Remove(c.order.Back()).(string))
	}
}

type ring struct{ recent []any }

func (c *ring) add(e event) { c.recent[int(e.number)%len(c.recent)] = e.pod }

// window drops from the front of a slice, which frees nothing until the slice next moves.
type window struct {
	limit  int
	latest []string
}

func (c *window) add(e event) {
	if c.latest = append(c.latest, e.name); len(c.latest) > c.limit {
		c.latest = c.latest[1:]
	}
}

type batch struct {
	limit  int
	unsent []string
}

func (c *batch) add(e event) {
	if c.unsent = append(c.unsent, e.name); len(c.unsent) == c.limit {
		c.unsent = nil
	}
}

type batchOfPods struct {
	limit     int
	unflushed []any
}

func (c *batchOfPods) add(e event) {
	if c.unflushed = append(c.unflushed, e.pod); len(c.unflushed) == c.limit {
		c.unflushed = nil
	}
}

type generations struct {
	limit      int
	young, old map[string]bool
}

func (c *generations) add(e event) {
	if c.young[e.name] = true; len(c.young) == c.limit {
		c.young, c.old = map[string]bool{}, c.young
	}
}

// fewKeys meets its keys in a scattered order, so that it fills ever more slowly.
type fewKeys struct {
	keys   int64
	counts map[int64]*int64
}

func (c *fewKeys) add(e event) {
	mixed := uint64(e.number) * 0x9e3779b97f4a7c15
	key := int64((mixed^mixed>>29)*0xbf58476d1ce4e5b9>>33) % c.keys
	if c.counts[key] == nil {
		c.counts[key] = new(int64)
	}
	*c.counts[key]++
}

// pooled puts back two buffers for each that it takes. Only a collection empties the pool.
type pooled struct {
	size    int
	buffers sync.Pool
}

func (c *pooled) add(event) {
	c.buffers.Get()
	c.buffers.Put(bytes.NewBuffer(make([]byte, c.size)))
	c.buffers.Put(bytes.NewBuffer(make([]byte, c.size)))
}

type expiry struct {
	lifetime time.Duration
	fresh    sync.Map
}

func (c *expiry) add(e event) {
	c.fresh.Store(e.name, e.number)
	time.AfterFunc(c.lifetime, func() { c.fresh.Delete(e.name) })
}

type fullChannel struct{ backlog chan string }

func (c *fullChannel) add(e event) {
	select {
	case c.backlog <- e.name:
	default:
	}
}

// lateTable makes one large allocation, long after the start.
type lateTable struct {
	at    int64
	table []byte
}

func (c *lateTable) add(e event) {
	if e.number == c.at {
		c.table = make([]byte, 256<<10)
	}
}

// workers starts a goroutine for each pod, up to a limit.
type workers struct {
	places chan struct{}
	jobs   chan string
}

func (c *workers) add(e event) {
	select {
	case c.places <- struct{}{}:
		go func() {
			for range c.jobs {
			}
		}()
	default:
	}
	c.jobs <- e.name
}

type stoppedTimers struct{}

func (stoppedTimers) add(e event) { time.AfterFunc(time.Hour, func() { println(e.name) }).Stop() }
