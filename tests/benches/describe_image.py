"""Prints the description of an image that has one layer, for `scripts/bench artifacts`."""

import argparse
import subprocess
import tempfile
from pathlib import Path

from image import write_layout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpufleet", type=Path)
    parser.add_argument("layer", type=Path, help="a tar.gz with the environment")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        write_layout(Path(work) / "trainer-image", [args.layer.resolve()])
        subprocess.run([args.gpufleet.resolve(), "inspect", "--json", "trainer-image"], cwd=work, check=True)


if __name__ == "__main__":
    main()
