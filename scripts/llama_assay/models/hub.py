"""A program that downloads from Hugging Face: REPOSITORY REVISION FOLDER PATTERN..."""

import sys

from huggingface_hub import snapshot_download


def main(repository: str, revision: str, folder: str, *patterns: str) -> None:
    # Exports for other runtimes lie in folders, and can be several times the model's size.
    nested = None if patterns[0].endswith(".gguf") else ["onnx/*", "original/*", "openvino/*"]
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
