"""Fails if the modules of a crate import each other in a circle. Cargo does the same for crates.

An import counts for the module that defines the item, so a re-export hides no circle and makes none.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]

USE = re.compile(r"^\s*(pub(?:\(\w+\))? )?use ([^;]+);", re.MULTILINE)
INLINE_PATH = re.compile(r"\b\w+(?:::\w+)+")
COMMENT = re.compile(r"//.*")
TESTS = "#[cfg(test)]\nmod tests {"


def paths_in(tree: str) -> Iterator[str]:
    """Spells out `a::{b, c::{d, e}}`."""
    group = re.search(r"([\w:]*)\{([^{}]*)\}", tree)
    if group is None:
        yield from (path.split(" as ")[0].strip() for path in tree.split(",") if path.strip())
        return
    spelt = ",".join(group[1] + path for path in paths_in(group[2]))
    yield from paths_in(tree[: group.start()] + spelt + tree[group.end() :])


class Crate:
    """The modules under one `src` folder."""

    def __init__(self, root: Path) -> None:
        self.sources: dict[Module, str] = {}
        for file in root.rglob("*.rs"):
            parts = file.relative_to(root).with_suffix("").parts
            if parts[-1] not in ("main", "tests"):
                module = parts[:-1] if parts[-1] in ("lib", "mod") else parts
                self.sources[module] = COMMENT.sub("", file.read_text().split(TESTS)[0])

    def home(self, module: Module, path: str) -> Module | None:
        """The module that defines what `path` names in `module`. None if it is not in this crate."""
        names = path.split("::")
        if names[0] not in ("crate", "super", "self") and (*module, names[0]) not in self.sources:
            return None
        for name in names:
            if name == "crate":
                module = ()
            elif name == "super":
                module = module[:-1]
            elif (*module, name) in self.sources:
                module = (*module, name)
            elif name != "self":
                return self.behind_re_export(module, name)
        return module

    def behind_re_export(self, module: Module, name: str) -> Module | None:
        """The module that defines an item which `module` offers."""
        for is_public, tree in USE.findall(self.sources[module]):
            if is_public and re.search(rf"(?:\b{name}\s*(?:[,}}]|$))", tree):
                paths = list(paths_in(tree))
                return self.home(module, next((path for path in paths if path.endswith(f"::{name}")), paths[0]))
        return module

    def imports(self, module: Module) -> set[Module]:
        """The other modules whose items this one names."""
        source = self.sources[module]
        paths = [path for is_public, tree in USE.findall(source) if not is_public for path in paths_in(tree)]
        homes = (self.home(module, path) for path in paths + INLINE_PATH.findall(USE.sub("", source)))
        return {home for home in homes if home is not None and home != module}


def main(roots: list[str]) -> int:
    """Prints one circle for each crate that has any."""
    status = 0
    for root in roots:
        crate = Crate(Path(root))
        try:
            TopologicalSorter({module: crate.imports(module) for module in sorted(crate.sources)}).prepare()
        except CycleError as error:
            circle = " -> ".join("::".join(("crate", *module)) for module in reversed(error.args[1]))
            print(f"{root}: these modules import each other: {circle}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
