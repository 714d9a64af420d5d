"""`fedmt serve` under one and under 32 concurrent callers, and its memory over 10,000 requests.

python benchmarks/serving.py RUN

Each request is one of the run's test sentences. The callers run on the same cores as the server.
"""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import cycle, islice

import psutil
from harness import create_temporary_directory, format_distribution, print_comparison

import fedmt

CALLER_COUNT, REQUEST_COUNT, REPETITIONS = 32, 10_000, 3


async def measure_rate(port: int, bodies: Iterator[bytes], request_count: int, caller_count: int) -> float:
    """Sentences per second. Plain sockets, since an HTTP library would take a third of a core."""
    pending = islice(bodies, request_count)

    async def run_caller() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for body in pending:
            writer.write(
                b"POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
                b"Content-Length: %d\r\n\r\n%b" % (len(body), body)
            )
            head = await reader.readuntil(b"\r\n\r\n")
            content = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
            if not json.loads(content).get("translatedText"):
                raise RuntimeError(f"the server answered {content!r}")
        writer.close()

    start_time = time.perf_counter()
    await asyncio.gather(*(run_caller() for _ in range(caller_count)))
    return request_count / (time.perf_counter() - start_time)


def main() -> None:
    run = fedmt.open_run(sys.argv[1])
    source, target = run.config.language_pair
    sentences = list(dict.fromkeys(run.read_test_lines()[0]))  # distinct, so that no batch has duplicates
    bodies = cycle(json.dumps({"q": text, "source": source, "target": target}).encode() for text in sentences)
    options = ["--port", "0", "--corrections", create_temporary_directory()]
    command = [sys.executable, "-m", "fedmt", "serve", run.path, *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = next(int(match[1]) for line in server.stderr if (match := re.search(r":(\d+)/ ", line)))
            asyncio.run(measure_rate(port, bodies, len(sentences), CALLER_COUNT))
            rates: dict[int, list[float]] = {1: [], CALLER_COUNT: []}
            for caller_count in [*rates] * REPETITIONS:
                request_count = len(sentences) * (1 if caller_count == 1 else 4)
                rates[caller_count].append(
                    asyncio.run(measure_rate(port, bodies, request_count, caller_count))
                )
            print_comparison(
                f"{CALLER_COUNT} callers against one", rates[CALLER_COUNT], rates[1], "sentences/s"
            )
            print(f"One caller waits {format_distribution([1000 / rate for rate in rates[1]], 'ms')}.")
            megabytes = []
            for _ in range(5):
                asyncio.run(measure_rate(port, bodies, REQUEST_COUNT // 5, CALLER_COUNT))
                megabytes.append(f"{psutil.Process(server.pid).memory_info().rss / 1e6:.0f}")
            print(f"Memory after each {REQUEST_COUNT // 5:,} more requests: {', '.join(megabytes)} MB")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
