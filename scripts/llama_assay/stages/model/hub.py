"""A program that downloads from Hugging Face: REPOSITORY REVISION FOLDER PATTERN...

It prints the number of bytes to come, and then, if it fails, why.
"""

import contextlib
import sys
from fnmatch import fnmatch

from huggingface_hub import HfApi, snapshot_download


def main(repository: str, revision: str, folder: str, *patterns: str) -> None:
    # Exports for other runtimes lie in folders, and can be several times the model's size.
    nested = None if patterns[0].endswith(".gguf") else ["onnx/*", "original/*", "openvino/*"]
    # It only serves the estimate, and a mirror may not tell.
    with contextlib.suppress(Exception):
        info = HfApi().model_info(repository, revision=revision, files_metadata=True, timeout=20)
        sizes = (
            file.size or 0
            for file in info.siblings or ()
            if any(fnmatch(file.rfilename, pattern) for pattern in patterns)
            and not any(fnmatch(file.rfilename, pattern) for pattern in nested or ())
        )
        print(sum(sizes), flush=True)
    try:
        snapshot_download(
            repository,
            revision=revision,
            local_dir=folder,
            allow_patterns=list(patterns),
            ignore_patterns=nested,
        )
    except Exception as error:
        print(f"{type(error).__name__}: {str(error)[:300]}")
        raise


if __name__ == "__main__":
    main(*sys.argv[1:])
