"""One release's source, parsed where it is asked for."""

import ast
import re
from collections.abc import Iterator
from functools import cache

from release_table.archive import METADATA

UNKNOWN = object()
_DEFINITION = re.compile(r"\n(?:class (\w+)|([A-Z]\w*)(?::[^=\n]*)? = )")

# A section of the table and an entry in it, such as ("variables", "VLLM_USE_V1").
Entry = tuple[str, str]


def dashed(name: str) -> str:
    return "--" + name.replace("_", "-")


def strings_in(node: ast.AST) -> list[str]:
    constants = (child.value for child in ast.walk(node) if isinstance(child, ast.Constant))
    return [value for value in constants if isinstance(value, str)]


def assigned(tree: ast.Module, pattern: str) -> Iterator[ast.expr]:
    """The values of the module's variables whose names match."""
    for node in tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if re.fullmatch(pattern, ast.unparse(target)):
                yield node.value


def keywords_of(call: ast.Call) -> dict[str | None, ast.expr]:
    return {keyword.arg: keyword.value for keyword in call.keywords}


class Source:
    def __init__(self, files: dict[str, str]) -> None:
        self.files = files
        self.metadata = self.text(METADATA)
        self.version = re.findall(r"^Version: ([^+\s]+)", self.metadata, re.MULTILINE)[0]
        self._trees: dict[str, ast.Module] = {}
        self._homes: dict[str, str] = {}
        self.definition = cache(self._definition)
        self.fields = cache(self._fields)
        # Where two modules define a name, the configuration's counts.
        for name in sorted(self.files, key=lambda n: (not n.startswith("vllm/config"), n)):
            for found in (
                _DEFINITION.finditer("\n" + self.files[name]) if name[-3:] == ".py" else ()
            ):
                self._homes.setdefault(found[1] or found[2], name)
        self.config_modules = self.modules(r"config(/\w+)?")

    def text(self, pattern: str) -> str:
        return "\n".join(text for name, text in self.files.items() if re.fullmatch(pattern, name))

    def modules(self, pattern: str) -> list[ast.Module]:
        """Those whose path below `vllm/`, without `.py`, matches."""
        names = (name for name in self.files if re.fullmatch(rf"vllm/({pattern})\.py", name))
        return [self.tree(name) for name in sorted(names)]

    def _definition(self, name: str) -> ast.ClassDef | ast.expr | None:
        """The class or the value that a capitalized name stands for."""
        if name not in self._homes:
            return None
        tree = self.tree(self._homes[name])
        classes = (n for n in tree.body if isinstance(n, ast.ClassDef) and n.name == name)
        return next(classes, None) or next(assigned(tree, name), None)

    def _fields(self, owner: str) -> dict[str, ast.AnnAssign]:
        """A class's annotated fields, with those that it inherits."""
        node = self.definition(owner)
        if not isinstance(node, ast.ClassDef):
            return {}
        bases = {ast.unparse(base) for base in node.bases} - {owner}
        inherited = {name: f for base in sorted(bases) for name, f in self.fields(base).items()}
        own = {ast.unparse(f.target): f for f in node.body if isinstance(f, ast.AnnAssign)}
        return inherited | own

    def value(self, node: ast.expr | None) -> object:
        """A default that is a literal, another class's field, or a dataclass `field()`."""
        if isinstance(node, ast.Attribute):
            field = self.fields(ast.unparse(node.value)).get(node.attr)
            if field:
                return self.value(field.value)
            # A member of an enumeration of lower-case strings, such as `ConfigFormat.AUTO`.
            member = ast.unparse(node).removesuffix(".value").rpartition(".")[2]
            return member.lower() if member.isupper() else UNKNOWN
        if isinstance(node, ast.Call):
            return self._value_of_call(node)
        try:
            return ast.literal_eval(node) if node else UNKNOWN
        except ValueError:
            return UNKNOWN

    def _value_of_call(self, call: ast.Call) -> object:
        if ast.unparse(call) == "int(ssl.CERT_NONE)":
            return 0
        keywords = keywords_of(call)
        factory = keywords.get("default_factory")
        if isinstance(factory, ast.Lambda):
            return self.value(factory.body)
        if factory:
            return [] if ast.unparse(factory) in ("list", "set", "Counter") else {}
        return self.value(keywords.get("default"))

    def tree(self, name: str) -> ast.Module:
        if name not in self._trees:
            self._trees[name] = ast.parse(self.files[name])
        return self._trees[name]
