"""The fixtures of one release.

release.json   the commit, the phases in execution order, and each model file as a list of blobs
redis.json     the Redis snapshot
blobs.tar.xz   binary values by SHA-256, except the tensors of the built-in model
phases/        the steps run against the snapshot, each with the release's result
openapi.json, help/
"""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tests.compatibility.snapshot import read_blobs, read_model_tensors

RELEASES_DIRECTORY = Path(__file__).parent / "releases"
REPOSITORY_ROOT = Path(__file__).parents[2]
BUILTIN_MODEL_FILENAME = "fault.safetensors"


def find_builtin_model(checkout):
    (path,) = (checkout / "models").rglob(BUILTIN_MODEL_FILENAME)
    return path


@dataclass(frozen=True)
class Release:
    directory: Path

    def read_json(self, relative_path):
        return json.loads((self.directory / relative_path).read_text())

    @cached_property
    def phases(self):
        return {
            name: self.read_json(f"phases/{name}.json") for name in self.read_json("release.json")["phases"]
        }

    @cached_property
    def blobs(self):
        copy_path = self.directory / BUILTIN_MODEL_FILENAME
        builtin_path = copy_path if copy_path.exists() else find_builtin_model(REPOSITORY_ROOT)
        blobs = read_model_tensors(builtin_path) | read_blobs(self.directory / "blobs.tar.xz")
        builtin_digests = self.read_json("redis.json")["rotorwatch:tensors:fault"]["members"].keys()
        assert builtin_digests <= blobs.keys(), (
            f"The tensors of {builtin_path} differ from those of release {self.directory.name}. "
            f"Copy that release's {BUILTIN_MODEL_FILENAME} to {copy_path}."
        )
        return blobs

    @cached_property
    def model_files(self):
        return {
            method: b"".join(self.blobs[digest] for digest in digests)
            for method, digests in self.read_json("release.json")["model_files"].items()
        }


def list_releases():
    return [Release(path.parent) for path in sorted(RELEASES_DIRECTORY.glob("*/release.json"))]
