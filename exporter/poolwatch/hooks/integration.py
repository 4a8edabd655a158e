"""What a file in integrations/ declares, as its `INTEGRATION`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal

from poolwatch.model.application import ServerSession
from poolwatch.model.threads import WaitKind

if TYPE_CHECKING:
    from poolwatch.tracking.tracker import Tracker

Trackers = Sequence["Tracker[Any]"]
ModuleHooks = Mapping[str, Callable[[Any], object]]  # By the name of the module that each is given.
# A name; None to name a pool for the line that made it; or False to leave it unwatched.
Name = str | Literal[False] | None


@dataclass(frozen=True)
class PoolClass:
    """A class whose instances `watch` takes. `run` watches each one as it is made."""

    module: str  # The one that has the class. Empty where `run` finds the same pool by another way.
    name: str
    track: Callable[[Any], Trackers]  # Installs the library's hooks. It gives the same trackers when called again.
    default_name: Callable[[Any], Name] = lambda pool: None
    discover: Callable[[Any], Trackers] | None = None  # In place of `track`, where `run` must do less than `watch`.


@dataclass(frozen=True)
class Integration:
    pools: Sequence[PoolClass] = ()
    # For `run`, where the library has no pool object, or more must be done than to watch one.
    on_import: ModuleHooks = field(default_factory=dict)
    # For `run` and the middleware alike: hooks that tell a request its route.
    routes: ModuleHooks = field(default_factory=dict)
    # For a pool of any library that this one's code makes, in the given frame.
    name_made: Callable[[Any, FrameType], Name] = lambda pool, frame: None
    # Names that this library gives its pools, with those that they are reported under.
    renames: Mapping[str, str] = field(default_factory=dict)
    # What its functions or modules of these names wait for, where it has ways of waiting of its own.
    waits: Mapping[str, WaitKind] = field(default_factory=dict)
    # Other packages that call this one for the application. Their frames are skipped, as this one's always are.
    wrappers: Sequence[str] = ()
    # The server session of one of this driver's connections. It never blocks, or talks to the server.
    session: Callable[[Any], ServerSession] | None = None
