"""The `bertlab` command: start the app, share it, download models for use offline, or export a lesson."""

import argparse
import io
import os
import re
import socket
import sys
from contextlib import chdir
from pathlib import Path

import bertlab
from components.catalog import LESSON_MODELS

_APP_DIRECTORY = Path(__file__).parents[1]

_VIRTUAL_INTERFACE = re.compile(
    r"^(docker|br-|bridge|v|u?tun|tap|wg|zt|ppp|lx[cd]|cni|podman|ipsec)|vpn|virtual|tailscale|zerotier|wireguard",
    re.IGNORECASE,
)
# Host-side adapters of VMware, VirtualBox, Hyper-V, Docker, TAP-Windows and Cisco's VPN
_VIRTUAL_MAC_PREFIXES = ("00:50:56:c0", "0a:00:27", "00:15:5d", "02:42", "00:ff", "00:05:9a")


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bertlab", description="Open BERT up in the browser.")
    parser.add_argument("--port", type=int, help="default: 8501, or the next free one")
    parser.add_argument("--no-browser", action="store_true", help="don't open a browser tab")
    parser.add_argument("--device", help="cpu, cuda, cuda:1, mps, ...; default: CUDA where there is one")
    parser.add_argument("--share", action="store_true", help="open the app to the local network")
    parser.add_argument(
        "--model",
        action="append",
        metavar="NAME",
        help="offer only this model; repeat for more. With --share, the default is the lesson's",
    )
    parser.add_argument("--lesson", metavar="FILE", help="open on this lesson, for every visitor")
    commands = parser.add_subparsers(dest="command")
    export = commands.add_parser("export", help="write a lesson as one HTML file")
    export.add_argument("file", nargs="?", metavar="LESSON.toml", help="default: the tour")
    export.add_argument("--lang", choices=("en", "zh"), default="en")
    export.add_argument("--output", type=Path, default=Path("lesson.html"))
    download = commands.add_parser("download", help="fetch or update models for use offline")
    download.add_argument("names", nargs="*", metavar="NAME", help="default: the lesson's")
    return parser


def main(arguments: list[str] | None = None) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a model name may not be encodable in stdout
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _build_parser()
    options = parser.parse_args(arguments)
    try:
        if options.command == "download":
            sys.exit(download_models(options.names or LESSON_MODELS, options.device))
        if options.device:
            _set_device(options.device)
        (export_lesson if options.command == "export" else serve_app)(options)
    except bertlab.InputError as error:
        parser.exit(2, f"bertlab: {error}\n")


def _print_download_progress(filename: str, downloaded_bytes: int, total_bytes: int) -> None:
    print(
        f"\r  {filename}: {downloaded_bytes / 1e6:,.0f} of {total_bytes / 1e6:,.0f} MB",
        end="\n" * (downloaded_bytes == total_bytes),
        flush=True,
    )


def download_models(names: list[str] | tuple[str, ...], device: str | None) -> int:
    """Update each model and run one forward pass. Return the exit code: 1 if any failed, else 0."""
    from bertlab.engine import hub

    exit_code = 0
    for requested_name in names:
        print(requested_name, flush=True)
        name = hub.normalize_name(requested_name)
        try:
            if not hub.find_local_directory(name):
                hub.download_checkpoint(name, _print_download_progress)
            bertlab.load(name, device=device).run("a", "b")
            print("  runs, and is ready for use offline")
        except bertlab.InputError as error:
            print(f"  {error}", file=sys.stderr)
            if error.key in ("hub_unreachable", "xet_failed", "bad_proxy") and hub.find_cached_directory(
                name
            ):
                print("  An earlier copy is cached, and will be used.", file=sys.stderr)
            exit_code = 1
    return exit_code


def get_network_addresses() -> list[str]:
    """Return this machine's IPv4 addresses, those of physical networks before those of VPNs and VMs."""
    import psutil

    interface_stats, ranked = psutil.net_if_stats(), []
    for name, entries in psutil.net_if_addrs().items():
        if name not in interface_stats or not interface_stats[name].isup:
            continue
        mac_addresses = [
            entry.address.lower().replace("-", ":") for entry in entries if entry.family == psutil.AF_LINK
        ]
        for address in (entry.address for entry in entries if entry.family == socket.AF_INET):
            virtual_indicators = [
                bool(_VIRTUAL_INTERFACE.search(name)),
                "pointopoint" in interface_stats[name].flags or not mac_addresses,  # a tunnel
                any(mac.startswith(_VIRTUAL_MAC_PREFIXES) for mac in mac_addresses),
                address.endswith(".1"),  # the host is the gateway of its VMs' network
            ]
            if not address.startswith(("127.", "169.254.")):
                ranked.append((sum(virtual_indicators), address))
    return [address for _, address in sorted(ranked)]


def _configure_sharing(port: int) -> list[str]:
    import segno

    addresses = [f"http://{address}:{port}" for address in get_network_addresses() or ["127.0.0.1"]]
    os.environ["BERTLAB_ADDRESS"] = " ".join(addresses)
    print("Visitors open", " or ".join(addresses), flush=True)
    # The compact form is made of block characters, which GBK and Windows-1252 lack.
    segno.make_qr(addresses[0]).terminal(compact=sys.stdout.encoding.lower().startswith("utf"))
    sys.stdout.flush()
    return ["--server.address=0.0.0.0", "--server.allowedHosts=*"]


def _set_device(device: str) -> None:
    from bertlab.engine.devices import select_device

    select_device(device)
    os.environ["BERTLAB_DEVICE"] = device


def _print_export_progress(fraction: float, partial_result: object) -> None:
    if sys.stderr.isatty():
        print(f"\r{fraction:.0%}", end="", file=sys.stderr, flush=True)


def export_lesson(options: argparse.Namespace) -> None:
    from components.export import lesson_html
    from components.runtime import server_config

    if options.output.suffix.lower() not in (".html", ".htm"):
        raise bertlab.InputError("not_html", name=options.output.name)
    if not options.output.absolute().parent.is_dir():
        raise bertlab.InputError("no_output_directory", name=str(options.output.parent))
    with chdir(_APP_DIRECTORY):  # its Streamlit configuration selects single-user mode, which is cached
        server_config.get_allowed_models()
    lesson_html.export_lesson(
        options.file, options.lang, options.output, options.model or [], _print_export_progress
    )
    print(f"\rWrote {options.output} ({options.output.stat().st_size / 1e6:.1f} MB)")


def serve_app(options: argparse.Namespace) -> None:
    shared_models: tuple[str, ...] = LESSON_MODELS
    if options.lesson:
        from components import lessons

        steps = lessons.read_lesson(options.lesson)  # raises for an invalid file before the server starts
        os.environ["BERTLAB_LESSON"] = str(Path(options.lesson).absolute())
        lesson_models = (name for step in steps for name in step.models)
        shared_models = tuple(dict.fromkeys([*lesson_models, *LESSON_MODELS]))
    if names := options.model or (
        shared_models if options.share and not os.environ.get("BERTLAB_MODELS") else ()
    ):
        os.environ["BERTLAB_MODELS"] = ",".join(names)
    command = ["run", str(_APP_DIRECTORY / "app.py")]
    if options.share:
        options.port = options.port or 8501  # fixed, since the URL is printed before the server starts
        command += _configure_sharing(options.port)
    if options.port is not None:
        command.append(f"--server.port={options.port}")
    if options.no_browser:
        command.append("--server.headless=true")

    from components.runtime import streamlit_compat

    streamlit_compat.run_command(command)
