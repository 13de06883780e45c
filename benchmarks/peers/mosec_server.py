"""Mosec with fraudscore's own parser and scorer, so that only the servers differ."""

import os

from mosec import Server, Worker

import fraudscore
from app.codecs.answers import each, encode
from app.codecs.payments import Parser, stack
from fraudscore.answers import decide

BATCH = int(os.environ["BATCH"])


class Scorer(Worker):
    def __init__(self) -> None:
        super().__init__()
        self.model = fraudscore.load(os.environ["MODEL"])
        self.parse = Parser(self.model.inputs).parse

    def deserialize(self, data: bytes) -> bytes:
        return data

    def serialize(self, data: bytes) -> bytes:
        return data

    def forward(self, data: bytes | list[bytes]) -> bytes | list[bytes]:
        model = self.model
        values, ids, *_ = stack(map(self.parse, data if BATCH > 1 else [data]))
        answers = decide(model, values, model.threshold, model.review_threshold, explain=False)
        answers.id = ids
        replies = list(map(encode, each(answers)))
        return replies if BATCH > 1 else replies[0]


if __name__ == "__main__":
    server = Server()
    server.append_worker(Scorer, max_batch_size=BATCH, max_wait_time=1)
    server.run()
