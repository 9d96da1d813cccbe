// A scheduler extender that binds pods itself, and never forgets one.
package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"sync"
)

type Ledger struct {
	mutex sync.Mutex
	seen  map[string][]string
}

var ledger *Ledger

func filter(answer http.ResponseWriter, request *http.Request) {
	var asked struct {
		Pod       struct{ Metadata struct{ UID string } }
		NodeNames []string
	}
	if err := json.NewDecoder(request.Body).Decode(&asked); err != nil {
		log.Fatal(err)
	}
	ledger.mutex.Lock()
	ledger.seen[asked.Pod.Metadata.UID] = asked.NodeNames
	ledger.mutex.Unlock()
	_ = json.NewEncoder(answer).Encode(map[string]any{"NodeNames": asked.NodeNames})
}

func binder(server string, client *http.Client) http.HandlerFunc {
	return func(answer http.ResponseWriter, request *http.Request) {
		var asked struct{ PodName, PodNamespace, Node string }
		if err := json.NewDecoder(request.Body).Decode(&asked); err != nil {
			log.Fatal(err)
		}
		address := fmt.Sprintf("%s/api/v1/namespaces/%s/pods/%s/binding", server, asked.PodNamespace, asked.PodName)
		binding := fmt.Appendf(nil, `{"metadata":{"name":%q},"target":{"name":%q}}`, asked.PodName, asked.Node)
		reply, err := client.Post(address, "application/json", bytes.NewReader(binding))
		if err != nil {
			log.Fatal(err)
		}
		defer reply.Body.Close()
		if reply.StatusCode >= 300 {
			fmt.Fprintf(answer, `{"Error":%q}`, reply.Status)
			return
		}
		fmt.Fprint(answer, "{}")
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// The arguments are where to listen, a certificate and its key. The kubeconfig gives the server.
func main() {
	var config struct {
		Clusters []struct{ Cluster struct{ Server string } }
	}
	if err := json.Unmarshal(must(os.ReadFile(os.Getenv("KUBECONFIG"))), &config); err != nil {
		log.Fatal(err)
	}
	ledger = &Ledger{seen: map[string][]string{}}
	own := &tls.Config{RootCAs: x509.NewCertPool()}
	own.RootCAs.AppendCertsFromPEM(must(os.ReadFile(os.Args[2])))
	own.Certificates = append(own.Certificates, must(tls.LoadX509KeyPair(os.Args[2], os.Args[3])))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: own, ForceAttemptHTTP2: true}}
	http.HandleFunc("/filter", filter)
	http.HandleFunc("/bind", binder(config.Clusters[0].Cluster.Server, client))
	server := &http.Server{Addr: os.Args[1]}
	server.SetKeepAlivesEnabled(false)
	log.Fatal(server.ListenAndServe())
}
