"""Finds C++ files that use a library's name without including its header. Run by `./dev lint`.

The unity build, the precompiled headers and one library version's own includes all hide that
mistake until another system compiles the file. This check only reads text, so it takes a second. A
header counts if the file includes it, or one of the project's headers that the file includes does.
`./dev latest` is the full check. With --fix, the missing lines are added.
"""

import functools
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = "src", "tests", "bench", "examples"

ALGORITHMS = (
    "all_of any_of binary_search clamp copy copy_if copy_n count count_if equal equal_range fill "
    "fill_n find find_if find_if_not for_each generate is_sorted lower_bound max_element "
    "min_element minmax minmax_element mismatch none_of nth_element partial_sort partition "
    "partition_point pop_heap push_heap remove_if replace reverse rotate search shuffle sort "
    "stable_partition stable_sort transform unique upper_bound"
)
# Left out are the names that every header of every standard library brings, such as std::min.
STANDARD_NAMES = {
    "algorithm": ALGORITHMS,
    "array": "array to_array",
    "atomic": "atomic",
    "bit": "bit_cast bit_ceil bit_width countl_zero countr_one countr_zero endian popcount",
    "charconv": "from_chars to_chars",
    "chrono": "chrono",
    "cmath": "ceil cos erf exp exp2 fabs floor fma frexp isfinite isinf isnan ldexp llround log "
    "log1p log2 lround pow round sin sqrt tanh",
    "cstring": "memcmp memcpy memmove memset strlen",
    "deque": "deque",
    "filesystem": "filesystem",
    "fstream": "fstream ifstream ofstream",
    "functional": "bind_front function not_fn",
    "future": "async future packaged_task promise",
    "limits": "numeric_limits",
    "list": "list",
    "map": "map multimap",
    "memory": "make_shared make_unique shared_ptr unique_ptr weak_ptr",
    "numeric": "accumulate gcd inner_product iota lcm partial_sum reduce",
    "optional": "nullopt optional",
    "random": "mt19937 mt19937_64 normal_distribution random_device uniform_int_distribution "
    "uniform_real_distribution",
    "ranges": "views",
    "set": "multiset set",
    "span": "as_bytes as_writable_bytes span",
    "sstream": "istringstream ostringstream stringstream",
    "thread": "this_thread thread",
    "unordered_map": "unordered_map",
    "unordered_set": "unordered_set",
    "utility": "exchange",
    "variant": "get_if holds_alternative variant visit",
    "vector": "vector",
}
HEADER_OF = {
    f"std::{name}": header for header, names in STANDARD_NAMES.items() for name in names.split()
}
HEADER_OF |= {f"std::ranges::{name}": "algorithm" for name in f"{ALGORITHMS} max min".split()}
HEADER_OF |= {"fmt::format": "fmt/format.h", "fmt::join": "fmt/ranges.h"}

NAME = re.compile(r"\b(?:std(?:::ranges)?|fmt)::\w+")
COMMENT_OR_STRING = re.compile(r'//.*|"(?:\\.|[^"\\\n])*"')


@functools.cache
def includes_of(path):
    """The library headers and the project's files that `path` names."""
    text = path.read_text()
    own = [
        folder / name
        for name in re.findall(r'^#include "(.+?)"', text, re.M)
        for folder in (ROOT / "src", ROOT / "tests", path.parent)
    ]
    return set(re.findall(r"^#include <(.+?)>", text, re.M)), [p for p in own if p.is_file()]


def missing_headers(path):
    """Maps each header that `path` lacks to a name that needs it."""
    reached, queue = {path}, [path]
    for each in queue:
        queue += [own for own in includes_of(each)[1] if own not in reached]
        reached.update(queue)
    included = set().union(*(includes_of(each)[0] for each in reached))
    names = NAME.findall(COMMENT_OR_STRING.sub("", path.read_text()))
    needed = {HEADER_OF[name]: name for name in names if name in HEADER_OF}
    return {header: name for header, name in needed.items() if header not in included}


def add_include(path, header):
    """Puts the line into the block of its kind, which clang-format then sorts."""
    text, line = path.read_text(), f"#include <{header}>\n"
    block = r"^#include <(?!sys/|linux/|mach/)\w+/" if "/" in header else r"^#include <\w+>"
    if found := re.search(block, text, re.M):
        at = found.start()
    else:
        # A new block goes before the project's headers, but after a source file's own.
        later = rf'^#include (?:"(?!(?:.*/)?{path.stem}\.h")|<(?!sys/)\w+/)|^namespace|\Z'
        at, line = re.search(later, text, re.M).start(), line + "\n"
    path.write_text(text[:at] + line + text[at:])
    includes_of.cache_clear()


def main():
    fix, faults = sys.argv[1:] == ["--fix"], 0
    # Headers come first, since mending one may mend the files that include it.
    for pattern in "*.h", "*.cc":
        for path in sorted(each for name in FOLDERS for each in (ROOT / name).rglob(pattern)):
            # Highway compiles the CPU's kernels as parts of kernels.cc, inside its namespaces.
            if path.parent.match("backend/cpu/kernels"):
                continue
            for header, name in missing_headers(path).items():
                if fix:
                    add_include(path, header)
                else:
                    print(f"{path.relative_to(ROOT)}: {name} needs #include <{header}>")
                    faults += 1
    if faults:
        sys.exit("`./dev format` adds the missing lines.")


if __name__ == "__main__":
    main()
