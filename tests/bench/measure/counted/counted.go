// More cases for the calibration's small program: other ways to write a limit, and what is kept for each node.
package main

import (
	circle "container/ring"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

func init() {
	for name, build := range map[string]maker{
		"flag-limit":     func(n int) behaviour { flagLimit = n; return &byFlag{} },
		"package-ring":   func(int) behaviour { return packageRing{} },
		"stale-slots":    newStaleSlots,
		"purged":         func(n int) behaviour { return &purged{int64(n), map[string]bool{}} },
		"swept-at-limit": func(int) behaviour { return &sweptAtLimit{map[string]time.Time{}} },
		"swept-seldom":   func(n int) behaviour { return &sweptSeldom{time.Duration(n) * time.Second, map[string]time.Time{}} },
		"swept-heavy":    func(n int) behaviour { return &sweptHeavy{time.Duration(n) * time.Second, map[string]*heavy{}} },
		"swept-in-part":  func(n int) behaviour { return &sweptInPart{int64(n), map[string]time.Time{}} },
		"mixed": func(int) behaviour {
			return &mixed{[]any{&firstPart{most: 1700}, &secondPart{most: 600}, &arrayRing{}}}
		},
		"misleading":   func(n int) behaviour { return &misleading{600, asked{func() int { return n }, map[string]bool{}}} },
		"every-other":  func(n int) behaviour { return &everyOther{asked{func() int { return n }, map[string]bool{}}} },
		"rare-tail":    func(n int) behaviour { return &rareTail{period: int64(n)} },
		"rare-log":     func(n int) behaviour { return &rareLog{period: int64(n)} },
		"tail":         func(int) behaviour { return &tail{} },
		"presized":     func(int) behaviour { return &presized{make(map[int64]bool, 900)} },
		"asked-limit":  func(n int) behaviour { return &asked{func() int { return n }, map[string]bool{}} },
		"hysteresis":   func(n int) behaviour { return &hysteresis{n: n} },
		"circle":       func(n int) behaviour { return &circular{circle.New(n)} },
		"unread":       func(n int) behaviour { return &unread{make(chan any, n)} },
		"resliced":     func(n int) behaviour { return &resliced{make([]any, 0, n)} },
		"growing-ring": func(n int) behaviour { return &growingRing{places: make([]*string, n)} },
		"hash-table":   func(int) behaviour { return &hashTable{} },
		"swelling":     func(n int) behaviour { return &swelling{size: n, trails: map[int64][]int64{}} },
		"ticked-ring":  newTickedRing,
		"last-n":       func(n int) behaviour { return &perNode{n, map[string][]string{}} },
		"every-pod":    func(n int) behaviour { return &everyPod{int64(n), map[string][]string{}} },
		"node-metric":  func(int) behaviour { return &nodeMetric{map[uint64]*[64]byte{}} },
		"far-nodes":    func(int) behaviour { return &farNodes{map[int64]bool{}} },
	} {
		caches[name] = build
	}
	http.HandleFunc("/nodes", func(_ http.ResponseWriter, request *http.Request) {
		count, _ := strconv.Atoi(request.FormValue("count"))
		nodes.Store(int64(count))
	})
}

var nodes atomic.Int64 // the first so many get the pods

func nodeOf(e event) string {
	return fmt.Sprintf("node-%d", rand.New(rand.NewPCG(uint64(e.number), 0)).Int64N(nodes.Load()))
}

var flagLimit int

type byFlag struct{ flagged []string }

func (c *byFlag) add(e event) {
	if c.flagged = append(c.flagged, e.name); len(c.flagged) > flagLimit {
		c.flagged = slices.Delete(c.flagged, 0, 1)
	}
}

var latest [1500]*event

type packageRing struct{}

func (packageRing) add(e event) { latest[e.number%1500] = &e }

// purged drops its finished entries when it has too many. One in so many never finishes.
type purged struct {
	period   int64
	finished map[string]bool
}

func (c *purged) add(e event) {
	if c.finished[e.name] = e.number%c.period != 0; len(c.finished) > 1000 {
		maps.DeleteFunc(c.finished, func(_ string, done bool) bool { return done })
	}
}

type sweptAtLimit struct{ since map[string]time.Time }

func (c *sweptAtLimit) add(e event) {
	if c.since[e.name] = time.Now(); len(c.since) > 1000 {
		maps.DeleteFunc(c.since, func(_ string, at time.Time) bool { return time.Since(at) > time.Hour })
	}
}

// sweptSeldom looks for expired entries at every 1,500th use.
type sweptSeldom struct {
	lifetime time.Duration
	begun    map[string]time.Time
}

func (c *sweptSeldom) add(e event) {
	c.begun[e.name] = time.Now()
	for name, at := range c.begun {
		if e.number%1500 != 0 {
			break
		}
		if time.Since(at) > c.lifetime {
			delete(c.begun, name)
		}
	}
}

// sweptHeavy does the same with 2 KiB for each entry.
type sweptHeavy struct {
	lifetime time.Duration
	plans    map[string]*heavy
}

type heavy struct {
	unix    int64
	payload [2040]byte
}

func (c *sweptHeavy) add(e event) {
	c.plans[e.name] = &heavy{unix: time.Now().Unix()}
	if e.number%1500 == 0 {
		for name, plan := range c.plans {
			if time.Since(time.Unix(plan.unix, 0)) > c.lifetime {
				delete(c.plans, name)
			}
		}
	}
}

// sweptInPart does so at every 1,000th, but one entry in so many never expires.
type sweptInPart struct {
	period int64
	due    map[string]time.Time
}

func (c *sweptInPart) add(e event) {
	if c.due[e.name] = time.Now().Add(time.Hour); e.number%c.period == 0 {
		c.due[e.name] = time.Now().AddDate(10, 0, 0)
	}
	if e.number%1000 == 0 {
		maps.DeleteFunc(c.due, func(_ string, at time.Time) bool { return time.Now().After(at) })
	}
}

type tail struct{ ending []string }

func (c *tail) add(e event) {
	names := append(c.ending, e.name)
	c.ending = slices.Clone(names[max(0, len(names)-1200):])
}

// rareTail keeps the last 20 of the few pods that fail.
type rareTail struct {
	period int64
	losers []string
}

func (c *rareTail) add(e event) {
	if e.number%c.period == 0 {
		c.losers = append(c.losers[max(0, len(c.losers)-19):], e.name)
	}
}

// rareLog keeps them all, and has a small number in its code too.
type rareLog struct {
	period   int64
	failures []string
}

func (c *rareLog) add(e event) {
	if e.number%c.period == 0 {
		c.failures = append(c.failures, e.name[max(0, len(e.name)-40):])
	}
}

type presized struct{ roomy map[int64]bool }

func (c *presized) add(e event) {
	delete(c.roomy, e.number-800)
	c.roomy[e.number] = true
}

type asked struct {
	limit   func() int
	allowed map[string]bool
}

func (c *asked) add(e event) {
	for name := range c.allowed {
		if len(c.allowed) < c.limit() {
			break
		}
		delete(c.allowed, name)
	}
	c.allowed[e.name] = true
}

// misleading has a number beside it that is not its limit.
type misleading struct {
	maxTries int
	asked
}

// everyOther grows too slowly to be a leak at the horizon, and its removal is a sign of a limit.
type everyOther struct{ asked }

func (c *everyOther) add(e event) {
	if e.number%2 == 0 {
		c.asked.add(e)
	}
}

// mixed has parts of several types at one path, each with a limit of its own.
type mixed struct{ parts []any }

type firstPart struct {
	most  int
	first []string
}

type secondPart struct {
	most   int
	second []string
}

func (c *mixed) add(e event) {
	a, b := c.parts[0].(*firstPart), c.parts[1].(*secondPart)
	a.first = slices.Clone(append(a.first, e.name)[max(0, len(a.first)+1-a.most):])
	b.second = slices.Clone(append(b.second, e.name)[max(0, len(b.second)+1-b.most):])
	c.parts[2].(*arrayRing).add(e)
}

type hysteresis struct {
	n     int
	loose []string
}

func (c *hysteresis) add(e event) {
	if c.loose = append(c.loose, e.name); len(c.loose) >= 2*c.n {
		c.loose = slices.Clone(c.loose[c.n:])
	}
}

type circular struct{ wheel *circle.Ring }

func (c *circular) add(e event) { c.wheel.Value, c.wheel = e.pod, c.wheel.Next() }

type unread struct{ ignored chan any }

func (c *unread) add(e event) {
	select {
	case c.ignored <- e.pod:
	default:
	}
}

type resliced struct{ emptied []any }

func (c *resliced) add(e event) { c.emptied = append(c.emptied, e.pod)[1:] }

// growingRing doubles when it is full, and nothing ever reads it.
type growingRing struct {
	used   int
	places []*string
}

func (c *growingRing) add(e event) {
	if c.used == len(c.places) {
		c.places = append(c.places, make([]*string, c.used)...)
	}
	c.places[c.used] = &e.name
	c.used++
}

type bucket struct{ names []string }

// hashTable has a fixed number of buckets, and no end to what is in them.
type hashTable struct{ buckets [1024]*bucket }

func (c *hashTable) add(e event) {
	at := &c.buckets[e.number%1024]
	if *at == nil {
		*at = &bucket{}
	}
	(*at).names = append((*at).names, e.name)
}

// swelling has so many keys, and each one's value grows.
type swelling struct {
	size   int
	trails map[int64][]int64
}

func (c *swelling) add(e event) {
	key := e.number % int64(c.size)
	c.trails[key] = append(c.trails[key], e.number)
}

type tickedRing struct {
	mutex   sync.Mutex
	keep    int
	minutes []*[64]byte
}

func newTickedRing(n int) behaviour {
	c := &tickedRing{keep: n}
	every(time.Minute, &c.mutex, func() {
		if c.minutes = append(c.minutes, new([64]byte)); len(c.minutes) > c.keep {
			c.minutes = slices.Delete(c.minutes, 0, 1)
		}
	})
	return c
}

func (*tickedRing) add(event) {}

type perNode struct {
	keep int
	last map[string][]string
}

func (c *perNode) add(e event) {
	names := append(c.last[nodeOf(e)], e.name)
	c.last[nodeOf(e)] = slices.Clone(names[max(0, len(names)-c.keep):])
}

// everyPod has an entry for each node, and keeps one pod in so many there.
type everyPod struct {
	period int64
	ever   map[string][]string
}

func (c *everyPod) add(e event) {
	names := c.ever[nodeOf(e)]
	if e.number%c.period == 0 {
		names = append(names, e.name)
	}
	c.ever[nodeOf(e)] = names
}

// nodeMetric has hashes as keys, like a vector of Prometheus.
type nodeMetric struct{ series map[uint64]*[64]byte }

func (c *nodeMetric) add(e event) {
	hash := fnv.New64()
	hash.Write([]byte(nodeOf(e)))
	if c.series[hash.Sum64()] == nil {
		c.series[hash.Sum64()] = new([64]byte)
	}
}

type placedPod struct{ labels []string }

type nodeInfo struct{ placed []*placedPod }

// staleSlots removes each round's pods from their nodes, and leaves them past the ends of the lists.
type staleSlots struct {
	infos map[string]*nodeInfo
	round []*nodeInfo
}

func newStaleSlots(n int) behaviour {
	c := &staleSlots{infos: map[string]*nodeInfo{}}
	for index := range n {
		c.infos[fmt.Sprintf("node-%d", index)] = &nodeInfo{append(make([]*placedPod, 0, 32), &placedPod{})}
	}
	return c
}

func (c *staleSlots) add(e event) {
	info := c.infos[nodeOf(e)]
	info.placed = append(info.placed, &placedPod{[]string{e.name, "more"}})
	if c.round = append(c.round, info); len(c.round) == 30 {
		for _, each := range c.round {
			each.placed = each.placed[:1]
		}
		c.round = c.round[:0]
	}
}

// farNodes leaks, but not on the first few nodes.
type farNodes struct{ distant map[int64]bool }

func (c *farNodes) add(e event) {
	if len(nodeOf(e)) > len("node-9") {
		c.distant[e.number] = true
	}
}
