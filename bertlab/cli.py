"""The entry point of the `bertlab` command, which `components/cli.py` implements."""

import sys
from pathlib import Path


def main() -> None:
    # A wheel holds the app in bertlab/_app, so that it installs no top-level `app` or `components`.
    package_directory = Path(__file__).parent
    bundled_app = package_directory / "_app"
    sys.path.insert(0, str(bundled_app if bundled_app.exists() else package_directory.parent))
    from components import cli

    cli.main()


if __name__ == "__main__":
    main()
