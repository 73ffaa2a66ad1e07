// franz-go, unmodified: franz ADDRESS TOPIC ISOLATION SEND READ
//
// Sends SEND records, then prints the first READ values that a group gets.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	topic, background := os.Args[2], context.Background()
	isolation := kgo.ReadUncommitted()
	if os.Args[3] == "read_committed" {
		isolation = kgo.ReadCommitted()
	}
	client := must(kgo.NewClient(kgo.SeedBrokers(os.Args[1]), kgo.DefaultProduceTopic(topic),
		kgo.ConsumeTopics(topic), kgo.ConsumerGroup(topic), kgo.FetchIsolationLevel(isolation)))
	defer client.Close()
	for n := range must(strconv.Atoi(os.Args[4])) {
		must(client.ProduceSync(background, kgo.StringRecord(strconv.Itoa(n))).First())
	}
	for left := must(strconv.Atoi(os.Args[5])); left > 0; {
		fetches := client.PollRecords(background, left)
		for _, record := range must(fetches.Records(), fetches.Err()) {
			fmt.Println(string(record.Value))
			left--
		}
	}
	must(0, client.CommitUncommittedOffsets(background))
}
