"""The keywords, for type checkers. The native module checks them when they are used."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import IO, Any, Literal, TypeAlias, TypedDict

Word: TypeAlias = str | bytes | os.PathLike[str]
Args: TypeAlias = Word | Sequence[Word]
Paths: TypeAlias = Word | Iterable[Word] | None
Names: TypeAlias = str | Iterable[str] | None
Ports: TypeAlias = int | Iterable[int] | None
Size: TypeAlias = int | str | None
Time: TypeAlias = float | str | timedelta | None
Stream: TypeAlias = int | IO[Any] | None


class _Shared(TypedDict, total=False):
    cwd: Word | None
    env: Mapping[str, Word | None] | None
    timeout: Time
    max_output: Size
    keep_output: Size
    checkpoint: bool | None


class SecretKeys(TypedDict, total=False):
    hosts: str | Iterable[str]
    headers: str | Iterable[str]
    env: str
    file: Word
    value: str | Callable[[], str]


class PolicyKeys(_Shared, total=False):
    extends: Paths
    profile: Paths
    backend: str | None
    image: str | None
    workspace: Word | None
    scratch: Word | None
    waive: Names
    require: Names
    trace: bool | None
    read: Paths
    write: Paths
    create: Paths
    protect: Paths
    hide: Paths
    protect_globs: Names
    hide_globs: Names
    network: Literal["none", "loopback", "open"] | None
    allow_hosts: Names
    deny_hosts: Names
    allow_http: Names
    secrets: Mapping[str, SecretKeys] | Names
    allow_ports: Ports
    publish: Ports
    allow_sockets: Paths
    pass_env: Names
    unset_env: Names
    cpu_time: Time
    total_cpu_time: Time
    memory: Size
    address_space: Size
    file_size: Size
    processes: int | None


class SpawnKeys(_Shared, total=False):
    shell: bool
    input: str | bytes | None
    stdin: Stream
    stdout: Stream
    stderr: Stream
    terminal: tuple[int, int] | None


class RunKeys(SpawnKeys, total=False):
    check: bool
    capture_output: Literal[True]
