"""Consumers wait for work that seldom comes: on a queue, on a Redis list and on a Redis channel."""

import os
import queue
import time

import _stage
import redis

client = redis.Redis.from_url(os.environ["DATABASE_URL"], socket_timeout=None)
jobs = queue.Queue()


def work():
    while True:
        client.incr(jobs.get())


def pop():
    while True:
        jobs.put(client.blpop("inbox")[1])


def listen():
    with client.pubsub(ignore_subscribe_messages=True) as channel:
        channel.subscribe("news")
        for message in channel.listen():
            jobs.put(message["data"])


for consumer in (work, work, work, pop, pop, listen):
    _stage.background(consumer)
_stage.onset(660)
while True:
    time.sleep(150)
    client.rpush("inbox", "mail")
    client.publish("news", "headline")
