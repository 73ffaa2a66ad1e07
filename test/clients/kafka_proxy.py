"""Proxies on loopback that drop connections at the worst moments, or delay a request."""

import contextlib
import random
import select
import socket
import socketserver
import threading

from kafka_support import PATIENCE, Broker, Wire, frame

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


class DelayingRelay(Relay):
    """Keeps the first request for one API, and its connection, but hangs up on the client."""

    def handle(self):
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(ConnectionError), Wire(self.server.target) as listener:
            while (request := self.next_request())[:2] != self.server.key:
                listener.socket.sendall(frame(request))
                self.request.sendall(frame(listener.read_frame()))
            self.server.key = None
            self.request.shutdown(socket.SHUT_RDWR)
            self.server.released.wait(PATIENCE)
            listener.socket.sendall(frame(request))
            listener.read_frame()
            self.server.answered.set()


@contextlib.contextmanager
def relaying(relay):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), relay) as proxy:
        address = f"127.0.0.1:{proxy.server_address[1]}"
        with Broker({"pg_topics.kafka_advertise": address}) as broker:
            proxy.daemon_threads, proxy.target = True, broker.kafka_port
            threading.Thread(target=proxy.serve_forever, args=[0.05]).start()
            try:
                yield broker, address, proxy
            finally:
                proxy.shutdown()


@contextlib.contextmanager
def behind_proxy():
    """Yields a Broker, the address that it advertises, and the requests in flight at each drop."""
    with relaying(Relay) as (broker, address, proxy):
        proxy.random, proxy.dropped = random.Random(1), []
        yield broker, address, proxy.dropped


@contextlib.contextmanager
def delaying_proxy(key):
    """As behind_proxy, but last comes a function that delivers the request that was kept."""
    with relaying(DelayingRelay) as (broker, address, proxy):
        proxy.key = key.to_bytes(2, "big")
        proxy.released, proxy.answered = threading.Event(), threading.Event()

        def release():
            proxy.released.set()
            assert proxy.answered.wait(PATIENCE)

        yield broker, address, release
