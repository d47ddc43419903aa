"""Builds the CPU's loops. Without a C++17 compiler the install goes on, and the package runs their definitions."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

KERNELS = Path("torchmetrics_lite/kernels")

# No arithmetic is fused, so that every processor gives the same bits.
GCC = ["-std=c++17", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fvisibility=hidden"]
MSVC = ["/std:c++17", "/O2", "/EHsc", "/fp:precise"]


class BuildLoops(build_ext):
    def build_extension(self, extension: Extension) -> None:
        is_msvc = self.compiler.compiler_type == "msvc"
        chosen = any("-O" in os.environ.get(name, "") for name in ("CFLAGS", "CXXFLAGS"))
        extension.extra_compile_args = MSVC if is_msvc else [*GCC, "-pthread", *([] if chosen else ["-O3", "-g0"])]
        extension.extra_link_args = [] if is_msvc else ["-pthread"]
        compile_files = self.compiler.compile

        def on_all_cores(sources: list[str], **options: Any) -> list[str]:
            with ThreadPoolExecutor(1 if is_msvc else os.cpu_count()) as pool:
                return list(pool.map(lambda source: compile_files([source], **options)[0], sources))

        self.compiler.compile = on_all_cores
        super().build_extension(extension)


loops = Extension(
    "torchmetrics_lite.kernels._loops",
    sources=sorted(path.as_posix() for path in KERNELS.rglob("*.cpp")),
    depends=sorted(path.as_posix() for path in KERNELS.rglob("*.h")),
    include_dirs=[KERNELS.as_posix()],
    define_macros=[("Py_LIMITED_API", "0x030A0000")],
    py_limited_api=True,
    optional=True,
)
setup(ext_modules=[loops], cmdclass={"build_ext": BuildLoops}, options={"bdist_wheel": {"py_limited_api": "cp310"}})
