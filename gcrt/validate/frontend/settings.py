"""How a shader is to be checked: from the command line's options, or from the same ones in its own comments."""

import functools
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from math import prod
from pathlib import Path
from typing import Any

import click
import numpy as np

from ...core.errors import InvalidArgumentError, blame, require
from ...core.files import read_arrays
from ...inputs.photos import open_photo
from ...runtime.source import Defines
from ..findings import RULES, Finding
from ..launch import SCHEDULES, SUBGROUP_SIZES, Launch
from .profiles import PROFILE_NAMES, TYPICAL, GivenLimits, Profile, checked_limits, require_profile

_MAX_VARIANTS = 256
_COMMENT = re.compile(r"//[ \t]*gcrt:[ \t]*(.*)")
_WHOLE = r"\s*[0-9]{1,18}\s*"

_Command = Callable[..., Any]


def _option(*names: str, takes: str | Sequence[str], help: str) -> click.Option:
    """Makes an option that may be repeated. Where only one value counts, that is the last."""
    if isinstance(takes, str):
        return click.Option(names, multiple=True, metavar=takes, help=help)
    return click.Option(names, multiple=True, type=click.Choice(takes), help=help)


_LAUNCH_OPTIONS = [
    _option("-D", "--define", takes="NAME[=VALUE]", help="Define a macro for the preprocessor."),
    _option("-I", "--include", takes="DIR", help="Also look for included files here."),
    _option("--preamble", takes="FILE", help="A file with the lines that the host program puts before a shader."),
    _option(
        "--each",
        takes="NAME=VALUE,VALUE...",
        help="Take each of these values of a macro or a specialization constant, as in TILE=4,8,16. Repeat it for "
        "every combination of several names, up to 256.",
    ),
    _option(
        "--local-size", takes="X[,Y[,Z]]", help="The size of a work group, for a shader that leaves it to its host."
    ),
    _option("--groups", takes="X[,Y[,Z]]", help="The number of work groups that the host dispatches."),
    _option(
        "--buffer",
        takes="BLOCK=LENGTH|FILE.npy",
        help="The length of a block's open array, or a file with the block's contents. LENGTH is a number, or a "
        "formula of integer uniforms and constants with + - * / % and brackets, as in width*height. "
        "BLOCK is the block's name, instance name or binding, or the name of a buffer reference.",
    ),
    _option(
        "--uniform",
        takes="NAME=VALUE[,VALUE...]",
        help="The value of a uniform, a member of a uniform block or a push constant, as in n=100, size=8,8 or "
        "light.on=true. Matrices go by column.",
    ),
    _option("--constant", takes="NAME|ID=VALUE", help="The value of a specialization constant."),
    _option(
        "--image",
        takes="NAME=WxH|FILE",
        help="The size of an image or a texture, or a picture or .npy file with its contents.",
    ),
]
_CHECK_OPTIONS = [
    *_LAUNCH_OPTIONS,
    _option("--subgroup-size", takes="N", help="The device's subgroup size.  [default: those of the profile]"),
    _option("--schedule", takes=SCHEDULES, help="Run the groups together, or one after another.  [default: both]"),
    _option(
        "--print-from",
        takes="GROUP:INVOCATION",
        help="Show the debugPrintfEXT calls of this invocation alone, as in 0:3.",
    ),
    _option(
        "--limits",
        "--profile",
        "profile",
        takes=PROFILE_NAMES,
        help=f"The kind of device whose limits a shader must fit.  [default: es31-min for GLSL ES, else {TYPICAL}]",
    ),
    _option("--limit", takes="NAME=N", help="Change one limit of the profile, as in blocks=32."),
    _option("--ignore", takes="RULE", help="Drop the findings of this rule, which a finding names in brackets."),
]
_COMMENT_READER = click.Command("// gcrt:", params=[*_CHECK_OPTIONS], add_help_option=False)


@dataclass(frozen=True)
class Settings:
    """The options for checking a shader. With no `profile`, GLSL ES gets es31-min, and others desktop-typical."""

    profile: str | None = None
    defines: Defines = field(default_factory=dict)
    launch: Launch = field(default_factory=Launch)
    include: Sequence[Path] = ()
    preamble: Path | None = None
    each: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # the values of macros and constants
    limits: GivenLimits = field(default_factory=dict)
    ignore: Sequence[str] = ()
    device: Profile | None = None  # what the profile "device" stands for, if not for the default device

    def checked(self) -> "Settings":
        if self.profile is not None:
            require_profile(self.profile)
        for rule in self.ignore:
            require(rule in RULES, f"there is no rule {rule!r} to ignore; choose from {', '.join(RULES)}")
        for name, values in self.each.items():
            is_list = isinstance(values, Sequence) and not isinstance(values, str)
            require(is_list and values and "" not in values, f"give a list of values for each {name}, such as 4,8,16")
        count = prod(map(len, self.each.values()))
        require(count <= _MAX_VARIANTS, f"--each makes {count:,} variants; give at most {_MAX_VARIANTS} at a time")
        each = {str(name): values for name, values in self.each.items()}  # a constant may go by its number
        return replace(self, launch=self.launch.checked(), each=each, limits=checked_limits(self.limits))

    @staticmethod
    def parse(options: Mapping[str, Sequence[str]], folder: Path = Path()) -> "Settings":
        """Makes settings from the values of each option, under click's name for it. Paths are relative to `folder`."""

        def last(name: str, read: Callable[[str], Any] = str) -> Any:
            return read(options[name][-1]) if options.get(name) else None

        def pairs(name: str, read: Callable[[str], Any] = str) -> dict[Any, Any]:
            return {key: read(value) for key, value in _pairs(f"--{name}", options.get(name, ())).items()}

        launch = Launch(
            groups=last("groups", lambda text: _counts("--groups", text)),
            buffers=pairs("buffer", lambda text: _buffer(text, folder)),
            uniforms=pairs("uniform"),
            images=pairs("image", lambda text: _image(text, folder)),
            constants=pairs("constant"),
            subgroup_size=last("subgroup_size", _subgroup_size),
            local_size=last("local_size", lambda text: _counts("--local-size", text)),
            schedule=last("schedule"),
            print_from=last("print_from", _invocation),
        )
        include = tuple(folder / name for name in options.get("include", ()))
        for each in include:
            require(each.is_dir(), f"there is no folder {str(each)!r} to include from")
        return Settings(
            profile=last("profile"),
            defines=_pairs("-D", [text if "=" in text else f"{text}=1" for text in options.get("define", ())]),
            launch=launch,
            include=include,
            preamble=last("preamble", folder.joinpath),
            each=pairs("each", _values),
            limits=pairs("limit", _limit),
            ignore=tuple(rule for text in options.get("ignore", ()) for rule in _values(text)),
        ).checked()

    @staticmethod
    def of_comments(text: str, folder: Path) -> "Settings":
        """Makes settings from lines such as `// gcrt: --groups 4`. A backslash there parts a path, on any system."""
        comments = [comment for comment in _COMMENT.findall(text) if not comment.startswith("ignore")]
        try:
            words = [word for comment in comments for word in shlex.split(comment.replace("\\", "/"))]
            options = _COMMENT_READER.make_context(None, words).params if words else {}
        except click.NoSuchOption as error:
            names = ", ".join(option.opts[0] for option in _CHECK_OPTIONS)
            message = f"there is no option {error.option_name!r}; choose from {names}, or ignore"
            raise InvalidArgumentError(message) from None
        except click.UsageError as error:
            raise InvalidArgumentError(error.format_message()) from None
        except ValueError as error:
            raise InvalidArgumentError(str(error)) from None
        return Settings.parse(options, folder)

    def over(self, others: "Settings") -> "Settings":
        """Returns these settings, with `others` filling in what they leave open."""
        merged: Settings = _over(self, others)
        fixed = {*self.defines, *map(str, self.launch.constants)} - set(self.each)
        return replace(
            merged,
            launch=_over(self.launch, others.launch),
            include=(*self.include, *others.include),
            each={name: values for name, values in merged.each.items() if name not in fixed},
            ignore=(*self.ignore, *others.ignore),
        )

    def keeps(self, finding: Finding) -> bool:
        """Whether a finding stays, as neither these settings nor a comment on its line drop it."""
        return finding.rule not in (*self.ignore, *_ignored_rules(finding.code))


def _with_options(options: Sequence[click.Option], command: _Command) -> _Command:
    @functools.wraps(command)
    def wrapper(**arguments: Any) -> Any:
        values = {str(option.name): arguments.pop(str(option.name)) for option in options}
        return command(settings=Settings.parse(values), **arguments)

    # Where click's own decorators put them, the last first
    vars(wrapper).setdefault("__click_params__", []).extend(reversed(options))
    return wrapper


def launch_options(command: _Command) -> _Command:
    """Adds the options that say how a shader is built and launched. The click command gets `settings`."""
    return _with_options(_LAUNCH_OPTIONS, command)


def check_options(command: _Command) -> _Command:
    """Adds the launch's options and those that say how a shader is judged. A comment may give any of these."""
    return _with_options(_CHECK_OPTIONS, command)


def _ignored_rules(line: str) -> list[str]:
    """Returns the rules that a comment `// gcrt: ignore RULE` on the line names."""
    comment = _COMMENT.search(line)
    return re.findall(r"[\w-]+", comment[1])[1:] if comment and comment[1].startswith("ignore") else []


def _over(own: Any, other: Any) -> Any:
    """Merges two dataclasses of one kind. A field of `own` wins if it is set, and mappings are joined."""
    merged = {}
    for each in fields(own):
        mine, theirs = getattr(own, each.name), getattr(other, each.name)
        merged[each.name] = {**theirs, **mine} if isinstance(mine, Mapping) else mine or theirs
    return replace(own, **merged)


def _pairs(option: str, texts: Iterable[str]) -> dict[str, str]:
    for text in texts:
        require("=" in text.strip()[1:], f"{option} takes NAME=VALUE, not {text!r}")
    return {name.strip(): value.strip() for name, _, value in (text.partition("=") for text in texts)}


def _values(text: str) -> list[str]:
    """Splits a list at its commas, except inside parentheses, as in `vec2(0,1),vec2(1,0)`."""
    values = [""]
    for part in text.split(","):
        values[-1] += part
        if values[-1].count("(") > values[-1].count(")"):
            values[-1] += ","
        else:
            values.append("")
    require(not values.pop(), f"a parenthesis is not closed in {text!r}")
    return list(dict.fromkeys(value.strip() for value in values))


def _counts(option: str, text: str) -> tuple[int, int, int]:
    parts = text.split(",")
    valid = len(parts) <= 3 and all(re.fullmatch(_WHOLE, part) and int(part) for part in parts)
    require(valid, f"{option} takes one to three positive whole numbers, such as 4,1,1, not {text!r}")
    x, y, z, *_ = *map(int, parts), 1, 1
    return x, y, z


def _limit(text: str) -> tuple[int, ...]:
    require(re.fullmatch(f"{_WHOLE}(,{_WHOLE})*", text), f"--limit takes whole numbers, as in blocks=32, not {text!r}")
    return tuple(map(int, text.split(",")))


def _subgroup_size(text: str) -> int:
    require(text in map(str, SUBGROUP_SIZES), f"--subgroup-size is {text}; give 1, 2, 4, ... 128")
    return int(text)


def _invocation(text: str) -> tuple[int, int]:
    valid = re.fullmatch(f"{_WHOLE}:{_WHOLE}", text)
    require(valid, f"--print-from takes a group and an invocation, such as 0:3, not {text!r}")
    group, invocation = map(int, text.split(":"))
    return group, invocation


def _buffer(text: str, folder: Path) -> int | str | np.ndarray:
    if re.fullmatch(_WHOLE, text):
        return int(text)
    if text.lower().endswith(".npy"):
        return _array(folder / text)
    is_formula = re.search(r"[A-Za-z_]|\d\s*[-+*/]", text)
    require(is_formula, f"--buffer takes a number of elements, a formula of uniforms or a .npy file, not {text!r}")
    return text


def _image(text: str, folder: Path) -> tuple[int, ...] | np.ndarray:
    if re.fullmatch(r"[1-9]\d{0,8}(x[1-9]\d{0,8}){0,2}", text, re.IGNORECASE):
        return tuple(map(int, text.lower().split("x")))
    if text.lower().endswith(".npy"):
        return _array(folder / text)
    with blame(text):
        return np.asarray(open_photo(folder / text).convert("RGBA"))


def _array(path: Path) -> np.ndarray:
    with blame(str(path)):
        array = read_arrays(str(path))
        if not isinstance(array, np.ndarray):
            raise InvalidArgumentError("this is an archive of several arrays; write one with numpy.save")
    return array
