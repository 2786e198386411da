"""Compiles all sources for Apple silicon with zig, which has the system's headers.

The libraries' headers are this machine's, and nothing is linked. Run by `./dev macos`.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OUT = ROOT / "build" / "macos"
HEADERS = "boost CLI curl fmt histedit.h hwy nlohmann openssl pcre2.h simdjson.h toml++"
HEADERS += " jconfig.h jerror.h jmorecfg.h jpeglib.h png.h pngconf.h pnglibconf.h utf8proc.h webp"
HEADERS += " libexif xxhash.h"


def link_headers():
    for name in HEADERS.split():
        for path in [*Path("/usr/include").glob(name), *Path("/usr/include").glob(f"*-gnu/{name}")]:
            link = OUT / path.parent.name / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(path)
    return [f"-isystem{folder}" for folder in OUT.iterdir() if folder.is_dir()]


def is_for_macos(path):
    return not path.name.startswith(("linux_", "mpi_")) and (
        "cuda" not in path.parts or "no_" in path.name
    )


def compile_folder(folder, flags):
    unit = OUT / ("-".join(folder.relative_to(ROOT).parts) + ".cc")
    sources = sorted(filter(is_for_macos, folder.glob("*.cc")))
    unit.write_text("".join(f'#include "{path}"\n' for path in sources))
    command = [sys.executable, "-m", "ziglang", "c++", "-target", "aarch64-macos.13.3", *flags]
    return subprocess.run([*command, "-c", unit, "-o", unit.with_suffix(".o")]).returncode


def main():
    flags = ["-std=c++20", "-O0", "-g0", "-fno-sanitize=all", "-Wall", "-Werror", "-DFMT_SHARED"]
    flags += ['-DSLUICE_VERSION="0"', "-DTOML_HEADER_ONLY=0", *link_headers()]
    folders = ["src", "src/engine/library", "build/src/text", "build/src/serve"]
    folders += ["tests/cross/frameworks"]
    flags += [f"-I{ROOT / each}" for each in folders]
    tops = [ROOT / "src" / name for name in sys.argv[1:]] or [ROOT / "src"]
    wanted = sorted({path.parent for top in tops for path in top.rglob("*.cc")})
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        sys.exit(any(list(pool.map(lambda folder: compile_folder(folder, flags), wanted))))


if __name__ == "__main__":
    main()
