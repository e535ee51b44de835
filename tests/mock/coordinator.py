"""A coordinator that a test drives by hand, over the real protocol."""

import functools
import hashlib
import json
import subprocess
import time

import zmq
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from harness import ROOT

VERSION = 1


@functools.cache
def envelope_class():
    described = subprocess.run(
        ["protoc", "--descriptor_set_out=/dev/stdout", "proto/tunefleet.proto"],
        cwd=ROOT,
        capture_output=True,
        check=True,
    )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorSet.FromString(described.stdout).file[0])
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("wire.Envelope"))


def kernel_files(name):
    folder = ROOT / "kernels" / name
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


def kernel_hash(files):
    text = json.dumps(files, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


def wire_cells(cells):
    return [{"problem_json": json.dumps(problem), "batch": batch} for problem, batch in cells]


class Coordinator:
    """Serves one worker, but only while one of its methods is waiting."""

    def __init__(self, endpoint):
        self.endpoint = endpoint
        self.socket = zmq.Context.instance().socket(zmq.ROUTER)
        self.socket.linger = 0
        self.socket.bind(endpoint)
        self.peer = self.hello = self.heartbeat = None
        self.inbox = []
        self.pulse = {}
        self.acknowledge = True
        self.last_task = 0

    def close(self):
        self.socket.close()

    def send(self, version=VERSION, **body):
        envelope = envelope_class()(version=version, **body)
        self.socket.send_multipart([self.peer, envelope.SerializeToString()])

    def receive(self):
        peer, frame = self.socket.recv_multipart()
        envelope = envelope_class().FromString(frame)
        kind = envelope.WhichOneof("body")
        body = getattr(envelope, kind)
        if peer != self.peer:
            self.peer, self.hello = peer, None
        if kind == "hello":
            self.hello = body
        elif kind == "heartbeat":
            self.heartbeat = body
        elif kind == "result" and self.acknowledge:
            self.send(ack={"task": body.task, "stored": True})
        if kind in ("hello", "heartbeat"):
            self.send(pulse={"known": self.hello is not None, **self.pulse})
        self.inbox.append((kind, body))

    def expect(self, kind, matches=lambda _: True, timeout=120):
        """Takes the oldest such message out of the inbox, waiting for it if need be."""
        deadline = time.monotonic() + timeout
        while True:
            for index, (found, body) in enumerate(self.inbox):
                if found == kind and matches(body):
                    return self.inbox.pop(index)[1]
            assert time.monotonic() < deadline, f"no such {kind} among {self.inbox[-5:]}"
            if self.socket.poll(100):
                self.receive()

    def expect_next(self, kind, matches=lambda _: True):
        """The same, but not among those that have already arrived."""
        while self.socket.poll(0):
            self.receive()
        self.inbox = [entry for entry in self.inbox if entry[0] != kind]
        return self.expect(kind, matches)

    def expect_state(self, state, card=0):
        return self.expect_next("heartbeat", lambda beat: beat.cards[card].state == state).cards[
            card
        ]

    def survey(self, cells=(), kernel="vllm-fp8-gemm", card=0, job=1, **fields):
        if "kernel_hash" not in fields:
            fields["kernel_hash"] = kernel_hash(kernel_files(kernel))
        uuid = self.hello.cards[card].uuid
        self.send(survey=dict(job=job, card=uuid, kernel=kernel, cells=wire_cells(cells), **fields))
        return self.expect("offer", lambda offer: (offer.job, offer.card) == (job, uuid))

    def lease(self, cells, configs, orders=None, card=0, job=1, final=False, limit=None, **each):
        """Without `orders`, every config runs on every cell. `each` goes into every order."""
        if orders is None:
            orders = [
                {"cell": cell, "config": config}
                for cell in range(len(cells))
                for config in range(len(configs))
            ]
        self.last_task += 1
        self.send(
            task={
                "id": self.last_task,
                "job": job,
                "card": self.hello.cards[card].uuid,
                "final": final,
                "seed": 2**64 - 1,
                "cells": wire_cells(cells),
                "configs_json": [json.dumps(config) for config in configs],
                "orders": [{"samples": 3, **each, **order} for order in orders],
                "compile_limit_seconds": limit,
            }
        )
        return self.last_task

    def result(self, task):
        return self.expect("result", lambda result: result.task == task)

    def run(self, *args, **more):
        return self.result(self.lease(*args, **more))
