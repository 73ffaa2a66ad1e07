// franz-go, unmodified: franz_transactions ADDRESS TOPIC
//
// See test_kafka_transaction_clients.py.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

var background = context.Background()

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func send(client *kgo.Client, values ...string) {
	for _, value := range values {
		must(client.ProduceSync(background, kgo.StringRecord(value)).First())
	}
}

func main() {
	seed, topic := kgo.SeedBrokers(os.Args[1]), os.Args[2]
	id, target := kgo.TransactionalID(topic), kgo.DefaultProduceTopic(topic)
	source, committed := kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted())

	zombie := must(kgo.NewClient(seed, id, target))
	must(0, zombie.BeginTransaction())
	send(zombie, "aborted")
	must(0, zombie.EndTransaction(background, kgo.TryAbort))
	must(0, zombie.BeginTransaction())
	send(zombie, "a", "b")
	must(0, zombie.EndTransaction(background, kgo.TryCommit))
	must(0, zombie.BeginTransaction())
	send(zombie, "zombie")

	// Only a session that consumes can commit offsets.
	group := kgo.ConsumerGroup(topic + "-offsets")
	session := must(kgo.NewGroupTransactSession(seed, id, target, source, committed, group))
	defer session.Close()
	must(0, session.PollRecords(background, 1).Err())
	must(0, session.Begin())
	send(session.Client(), "c")
	if !must(session.End(background, kgo.TryCommit)) {
		log.Fatal("the session aborted")
	}
	if err := zombie.EndTransaction(background, kgo.TryCommit); errors.Is(err, kerr.ProducerFenced) {
		fmt.Println("fenced")
	}

	reader := must(kgo.NewClient(seed, source, committed))
	for left := 3; left > 0; {
		fetches := reader.PollRecords(background, left)
		for _, record := range must(fetches.Records(), fetches.Err()) {
			fmt.Println(string(record.Value))
			left--
		}
	}
}
