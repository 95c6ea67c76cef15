"""Fails if folders include one another in a cycle, at any depth."""

import graphlib
import itertools
import re
import sys
from collections import defaultdict
from pathlib import Path

TOP_FOLDERS = ("kernels", "comm", "layers", "runtime", "launch")


def siblings(source: Path, header: Path) -> tuple[str, str] | None:
    """The two folders at which the paths part. A folder's own files count as one more of its subfolders."""
    for depth, (one, other) in enumerate(itertools.zip_longest(source.parent.parts, header.parent.parts)):
        if one != other:
            shared = source.parts[:depth]
            return "/".join([*shared, one or "*"]), "/".join([*shared, other or "*"])
    return None


def main() -> int:
    uses: dict[str, dict[str, str]] = defaultdict(dict)
    for source in sorted(path for top in TOP_FOLDERS for path in Path(top).rglob("*.[ch][pu][ph]")):
        for header in re.findall(r'#include "(.+)"', source.read_text()):
            if pair := siblings(source, Path(header)):
                uses[pair[0]][pair[1]] = f"{source} includes {header}"
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        print("These folders include one another:", file=sys.stderr)
        for used, user in itertools.pairwise(error.args[1]):
            print(f"  {uses[user][used]}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
