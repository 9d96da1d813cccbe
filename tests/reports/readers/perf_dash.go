// Decodes a file as perf-dash does, into Kubernetes' own type, and prints what was understood.
package main

import (
	"encoding/json"
	"log"
	"os"

	"k8s.io/kubernetes/test/e2e/perftype"
)

func main() {
	var data perftype.PerfData
	if err := json.NewDecoder(os.Stdin).Decode(&data); err != nil {
		log.Fatal(err)
	}
	if err := json.NewEncoder(os.Stdout).Encode(data); err != nil {
		log.Fatal(err)
	}
}
