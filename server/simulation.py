"""Training against simulated clients, on Ray or in this process."""

from fedmt.compute.hardware import resolve_hardware
from fedmt.models.pool import ModelPoolProvider
from fedmt.server.executors.in_process import InProcessExecutor
from fedmt.server.executors.worker_pool import HandlerFactory, WorkerPoolExecutor
from fedmt.server.training.options import RunOptions
from fedmt.server.training.training_run import run_training


def run_simulation(options: RunOptions, create_handler: HandlerFactory) -> None:
    config, model_pools = options.config, ModelPoolProvider()
    hardware = resolve_hardware(config.hardware, config.model, len(config.clients))
    executor: WorkerPoolExecutor
    if config.runtime == "local":
        executor = InProcessExecutor(len(config.clients), hardware.workers or 1, create_handler, model_pools)
    else:
        from fedmt.server.executors.ray.executor import RayExecutor

        executor = RayExecutor(len(config.clients), hardware, create_handler, config.ray.address)
    with options.cancellation.handle_signals(), executor:
        run_training(options, executor, model_pools)
