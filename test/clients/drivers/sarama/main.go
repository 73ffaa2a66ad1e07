// Sarama, unmodified: sarama ADDRESS TOPIC ISOLATION SEND READ KAFKA_VERSION
//
// Sends SEND records, then prints the first READ values that a group gets from one partition.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"

	"github.com/IBM/sarama"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

type printer struct {
	left int
	done context.CancelFunc
}

func (printer) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (printer) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (p printer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		fmt.Println(string(message.Value))
		session.MarkMessage(message, "")
		if p.left--; p.left == 0 {
			p.done()
		}
	}
	return nil
}

func main() {
	brokers, topic := os.Args[1:2], os.Args[2]
	config := sarama.NewConfig()
	config.Version = must(sarama.ParseKafkaVersion(os.Args[6]))
	config.Producer.Return.Successes = true
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	if os.Args[3] == "read_committed" {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}

	producer := must(sarama.NewSyncProducer(brokers, config))
	defer producer.Close()
	for n := range must(strconv.Atoi(os.Args[4])) {
		message := sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(strconv.Itoa(n))}
		_, offset, err := producer.SendMessage(&message)
		must(offset, err)
	}

	group := must(sarama.NewConsumerGroup(brokers, topic, config))
	defer group.Close()
	running, done := context.WithCancel(context.Background())
	must(0, group.Consume(running, []string{topic}, printer{must(strconv.Atoi(os.Args[5])), done}))
}
