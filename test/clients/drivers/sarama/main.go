// Sarama, unmodified: sarama ADDRESS KAFKA_VERSION TOPIC COUNT
//
// Sends COUNT records, reads the topic's first partition through a group, and prints its values.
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
	last int64
	done context.CancelFunc
}

func (printer) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (printer) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (p printer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		fmt.Println(string(message.Value))
		session.MarkMessage(message, "")
		if message.Offset == p.last {
			p.done()
		}
	}
	return nil
}

func main() {
	brokers, topic := os.Args[1:2], os.Args[3]
	config := sarama.NewConfig()
	config.Version = must(sarama.ParseKafkaVersion(os.Args[2]))
	config.Producer.Return.Successes = true
	config.Consumer.Offsets.Initial = sarama.OffsetOldest

	producer := must(sarama.NewSyncProducer(brokers, config))
	defer producer.Close()
	var last int64
	for n := range must(strconv.Atoi(os.Args[4])) {
		message := sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(strconv.Itoa(n))}
		_, offset, err := producer.SendMessage(&message)
		last = must(offset, err)
	}

	group := must(sarama.NewConsumerGroup(brokers, topic, config))
	defer group.Close()
	running, done := context.WithCancel(context.Background())
	must(0, group.Consume(running, []string{topic}, printer{last, done}))
}
