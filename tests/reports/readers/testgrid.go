// Reads a JUnit file with the parser of TestGrid and Prow, and prints each test's outcome and message.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/GoogleCloudPlatform/testgrid/metadata/junit"
)

func main() {
	suites, err := junit.ParseStream(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	for _, suite := range suites.Suites {
		for _, test := range suite.Results {
			outcome := "passed"
			switch {
			case test.Errored != nil:
				outcome = "error"
			case test.Failure != nil:
				outcome = "failure"
			case test.Skipped != nil:
				outcome = "skipped"
			}
			fmt.Printf("%s %q\n", outcome, test.Message(200))
		}
	}
}
