"""Runs in Joey NMT's environment and a data directory. Prints each update's timestamp and token total."""

import json
import os
import sys
import time
from pathlib import Path

from joeynmt import training

settings, update_count = json.loads(sys.argv[1]), int(sys.argv[2])
timestamps, token_totals = [], [0]
original_step = training.TrainManager._train_step


def record_step(self, batch):
    timestamps.append(time.perf_counter())
    token_totals.append(token_totals[-1] + int(batch.ntokens))
    if len(timestamps) == update_count:
        print(json.dumps([timestamps, token_totals]), flush=True)
        os._exit(0)
    return original_step(self, batch)


training.TrainManager._train_step = record_step
stack = {
    "type": "transformer",
    "num_layers": settings["layers"],
    "num_heads": settings["heads"],
    "embeddings": {"embedding_dim": settings["width"], "scale": True},
    "hidden_size": settings["width"],
    "ff_size": settings["feed_forward"],
    "dropout": settings["dropout"],
    "layer_norm": "pre",
}
sides = {side: {"lang": side, "level": "word", "voc_file": "vocabulary"} for side in ("src", "trg")}
symbols = {
    f"{name}_{key}": value
    for token_id, (name, token) in enumerate(
        {"unk": "<unk>", "pad": "<pad>", "bos": "<s>", "eos": "</s>"}.items()
    )
    for key, value in (("id", token_id), ("token", token))
}
Path("model").mkdir()
training.train(
    0,
    1,
    {
        "name": "peer",
        "joeynmt_version": "2.3.0",
        "model_dir": "model",
        "use_cuda": False,
        "data": {
            "train": "train",
            "dev": "dev",
            "dataset_type": "plain",
            "special_symbols": symbols,
            **sides,
        },
        "testing": {"eval_metrics": ["bleu"]},
        "training": {
            "optimizer": "adam",
            "learning_rate": 1e-3,
            "scheduling": "warmupinversesquareroot",
            "label_smoothing": settings["label_smoothing"],
            "batch_type": "token",
            "batch_size": 2500,  # it counts padding, which is most of a batch
            "normalization": "tokens",
            "epochs": 1,
            "validation_freq": 10**6,
            "logging_freq": 10**6,
        },
        "model": {"tied_embeddings": True, "tied_softmax": True, "encoder": stack, "decoder": stack},
    },
)
