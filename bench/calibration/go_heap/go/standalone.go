// Runs the cases with no scheduler: a request to /work?pods=N stands for N pods. It prints its port.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	_ "net/http/pprof"
	"os"
	"strconv"
)

type pod struct {
	name string
	spec [1000]byte
}

func main() {
	chosen, err := choose(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("/work", chosen)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	go http.Serve(listener, nil)
	io.Copy(io.Discard, os.Stdin) // so that it ends with whatever started it
}

func (c *cases) ServeHTTP(_ http.ResponseWriter, request *http.Request) {
	pods, _ := strconv.Atoi(request.FormValue("pods"))
	done := make(chan struct{})
	go c.work(pods, done) // as in a scheduler, the goroutines that serve the port do none of the work
	<-done
}

func (c *cases) work(pods int, done chan struct{}) {
	defer close(done)
	for range pods {
		name := fmt.Sprintf("default/pod-%07d", c.count)
		c.run(name, &pod{name: name})
	}
}
