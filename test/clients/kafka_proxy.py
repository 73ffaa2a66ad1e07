"""A proxy on loopback that drops producers' connections at the worst moments."""

import contextlib
import random
import select
import socket
import socketserver
import threading

from kafka_support import Broker, Wire, frame

PRODUCE = b"\0\0"
IN_FLIGHT = 5
LULL = 0.1  # seconds without a request, after which we take it that no more are coming


class Relay(socketserver.BaseRequestHandler):
    """Passes on a few Produce requests, then takes as many as the client sends unanswered."""

    def handle(self):
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(ConnectionError), Wire(self.server.target) as listener:
            healthy = self.server.random.randint(2, 12)
            while (request := self.next_request())[:2] != PRODUCE or (healthy := healthy - 1):
                listener.socket.sendall(frame(request))
                self.request.sendall(frame(listener.read_frame()))
            requests = [request]
            while len(requests) < IN_FLIGHT and select.select([self.request], [], [], LULL)[0]:
                requests.append(self.next_request())
            self.server.dropped.append(sum(each[:2] == PRODUCE for each in requests))
            self.fail(listener, requests)

    def fail(self, listener, requests):
        data = b"".join(map(frame, requests))
        how = self.server.random.choice(["lose the answers", "hang up at once", "cut short"])
        if how == "cut short":
            data = data[: self.server.random.randrange(len(data))]
        listener.socket.sendall(data)
        if how == "lose the answers":
            for _ in requests:
                listener.read_frame()

    def next_request(self):
        if len(prefix := self.request.recv(4, socket.MSG_WAITALL)) < 4:
            raise ConnectionResetError
        return self.request.recv(int.from_bytes(prefix, "big"), socket.MSG_WAITALL)


@contextlib.contextmanager
def behind_proxy():
    """Yields a Broker, the address that it advertises, and the requests in flight at each drop."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        address = f"127.0.0.1:{proxy.server_address[1]}"
        with Broker({"pg_topics.kafka_advertise": address}) as broker:
            proxy.daemon_threads = True
            proxy.target, proxy.random, proxy.dropped = broker.kafka_port, random.Random(1), []
            threading.Thread(target=proxy.serve_forever, args=[0.05]).start()
            try:
                yield broker, address, proxy.dropped
            finally:
                proxy.shutdown()
