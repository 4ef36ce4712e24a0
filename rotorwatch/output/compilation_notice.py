"""A notice for the first run after installation, which compiles kernels for about 20 s."""

import sys

from numba.core import event


class _CompilationListener(event.Listener):
    has_printed = False

    def on_start(self, _: event.Event) -> None:
        if not self.has_printed:
            self.has_printed = True
            print("Compiling kernels for this processor. Later runs skip this.", file=sys.stderr)

    def on_end(self, _: event.Event) -> None:
        pass


def enable_compilation_notice() -> None:
    if sys.stderr.isatty():
        event.register("numba:compile", _CompilationListener())
