"""The Flower ServerApp. `app` takes its options from Flower's run config, for `flwr run`."""

from pathlib import Path

from fedmt.config.loader import load_config
from fedmt.flower import Context, Grid, ServerApp
from fedmt.models.pool import ModelPoolProvider
from fedmt.server.executors.flower import FlowerExecutor
from fedmt.server.training.options import RunOptions
from fedmt.server.training.training_run import run_training
from fedmt.strategies.stage import load_strategy


def create_server_app(options: RunOptions | None = None) -> ServerApp:
    app = ServerApp()

    @app.main()
    def run_server(grid: Grid, context: Context) -> None:
        run_training(options or _read_run_options(context), FlowerExecutor(grid), ModelPoolProvider())

    return app


def _read_run_options(context: Context) -> RunOptions:
    run_config = context.run_config
    config = load_config(str(run_config["config"]), str(run_config["overrides"]).split())
    strategy = load_strategy(config, run_config["allow-code"] is True)
    return RunOptions(config, strategy, Path(str(run_config["out"])), run_config["resume"] is True)


app = create_server_app()
