"""Records in the bundle which source it was built from.

Bundles differ between checkout paths, so freshness cannot be checked by building again and comparing.
"""

import hashlib
from pathlib import Path

FRONTEND = Path(__file__).parent
STAMP = FRONTEND.parent / "kernellab" / "labextension" / "source.sha256"
INPUTS = ("src/*", "style/*", "package.json", "package-lock.json", "tsconfig.json")


def source_hash():
    digest = hashlib.sha256()
    for path in sorted(path for pattern in INPUTS for path in FRONTEND.glob(pattern)):
        digest.update(f"{path.relative_to(FRONTEND).as_posix()}\0{path.read_text('utf-8')}\0".encode())
    return digest.hexdigest()


if __name__ == "__main__":
    STAMP.write_text(source_hash() + "\n")
