"""`fedmt deploy` and its subcommands."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from fedmt.errors import FedmtError


def _log_message(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def add_deploy_commands(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)

    def add_command(
        name: str, handler: Callable[[argparse.Namespace], None], summary: str, directory_metavar: str = ""
    ) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(handler=handler)
        if directory_metavar:
            subparser.add_argument("directory", metavar=directory_metavar, type=Path, help="its directory")
        return subparser

    create_parser = add_command(
        "create", _run_create, "write a directory for the server and one for each site"
    )
    create_parser.add_argument("config", metavar="CONFIG", help="a configuration file, or a preset")
    create_parser.add_argument("overrides", metavar="KEY=VALUE", nargs="*", default=[])
    create_parser.add_argument("--out", metavar="DIR", type=Path, required=True)
    create_parser.add_argument(
        "--host", required=True, help="the server's host name or IP address, for the sites"
    )
    create_parser.add_argument("--port", type=int, default=8443)
    create_parser.add_argument("--own-keys", action="store_true", help="let each site generate its key")
    create_parser.add_argument(
        "--once", action="store_true", help="do nothing if DIR already contains a deployment"
    )
    serve_parser = add_command("serve", _run_serve, "start or resume training with the sites", "SERVER")
    serve_parser.add_argument(
        "--allow-code", action="store_true", help="let the configuration import module:Class"
    )
    join_parser = add_command(
        "join", _run_join, "train on this site's corpus until the run has finished", "SITE"
    )
    status_parser = add_command(
        "status", _run_status, "show the connections and the progress", "SERVER | SITE"
    )
    for subparser in (join_parser, status_parser):
        subparser.add_argument(
            "--state", metavar="DIR", type=Path, help="the site's state directory (default: SITE/state)"
        )
    add_command("key", _run_key, "generate this site's key pair", "SITE")
    add_parser = add_command(
        "add", _run_add, "register a site's key, or write a new site's directory", "SERVER"
    )
    revoke_parser = add_command("revoke", _run_revoke, "revoke a site's key, effective immediately", "SERVER")
    for subparser in (add_parser, revoke_parser):
        subparser.add_argument("name", metavar="NAME", help="the client's name")
    add_parser.add_argument("--key", metavar="FILE", type=Path, help="the site.pub that the site sent")
    add_parser.add_argument("--language", help="a new client's language (default: NAME)")
    add_parser.add_argument("--out", metavar="DIR", type=Path, help="write a directory to send to the site")
    revoke_parser.add_argument("--drop", action="store_true", help="also remove the client from the run")
    return subparsers.choices


def _run_create(arguments: argparse.Namespace) -> None:
    from fedmt.deployment.create import create_deployment
    from fedmt.deployment.directories import ServerDirectory

    output_directory = arguments.out
    if arguments.once and ServerDirectory(output_directory / "server").settings_file.exists():
        return
    create_deployment(
        arguments.config,
        arguments.overrides,
        output_directory,
        raw_address={"host": arguments.host, "port": arguments.port},
        should_generate_site_keys=not arguments.own_keys,
        log_message=_log_message,
    )
    print(
        f"Keep {output_directory / 'server'}, and send each directory in {output_directory / 'sites'} "
        "only to that site's operator."
    )
    if arguments.own_keys:
        print("Each operator runs `fedmt deploy key .` in it and sends you site.pub, for `fedmt deploy add`.")
    print("Then run `docker compose up` in each, or `fedmt deploy serve .` and `fedmt deploy join .`.")


def _run_serve(arguments: argparse.Namespace) -> None:
    from fedmt.cli.terminal import ProgressDisplay, print_result
    from fedmt.deployment.directories import ServerDirectory
    from fedmt.storage.run_directory import RunDirectory

    server = ServerDirectory(arguments.directory)
    _ = server.settings  # raises before the slow imports, unless this is a server directory

    from fedmt.deployment.serve import serve_federation
    from fedmt.reporting.pages import write_run_report

    def show_result(run: RunDirectory) -> None:
        progress_display.stop_panel()
        write_run_report(run)
        print_result(run)

    with ProgressDisplay() as progress_display:
        serve_federation(server, progress_display, arguments.allow_code, show_result)


def _run_join(arguments: argparse.Namespace) -> None:
    from fedmt.deployment.directories import SiteDirectory
    from fedmt.deployment.join import join_federation

    join_federation(SiteDirectory(arguments.directory, arguments.state), _log_message)


def _run_status(arguments: argparse.Namespace) -> None:
    from fedmt.deployment.directories import ServerDirectory, SiteDirectory
    from fedmt.deployment.status import get_server_status, get_site_status

    site = SiteDirectory(arguments.directory, arguments.state)
    lines, is_healthy = (
        get_site_status(site)
        if site.settings_file.exists()
        else get_server_status(ServerDirectory(site.path))
    )
    print(*lines, sep="\n", flush=True)
    if not is_healthy:
        raise FedmtError(lines[0])


def _run_key(arguments: argparse.Namespace) -> None:
    from fedmt.deployment.create import create_site_key
    from fedmt.deployment.directories import SiteDirectory

    create_site_key(site := SiteDirectory(arguments.directory))
    print(f"Send {site.public_key_file} to the server's operator. Never share {site.private_key_file.name}.")


def _run_add(arguments: argparse.Namespace) -> None:
    from fedmt.deployment.create import add_site
    from fedmt.deployment.directories import ServerDirectory

    server = ServerDirectory(arguments.directory)
    if add_site(server, arguments.name, arguments.key, arguments.language, arguments.out):
        print(
            f"{arguments.name} takes part in {server.run.path} as soon as it connects with a registered key."
        )
    elif arguments.key:
        print(f"{arguments.name} can join now.")
    if arguments.out:
        print(
            f"Send {arguments.out} to the site's operator, who sets `corpus` in site.yaml "
            "and runs `fedmt deploy key .`."
        )


def _run_revoke(arguments: argparse.Namespace) -> None:
    from fedmt.deployment.create import revoke_site
    from fedmt.deployment.directories import ServerDirectory

    revoke_site(ServerDirectory(arguments.directory), arguments.name, arguments.drop)
    consequence = (
        "is no longer a client" if arguments.drop else "remains a client: add a new key, or use --drop"
    )
    print(
        f"The key of {arguments.name} is revoked. A run in progress continues without it. It {consequence}."
    )
