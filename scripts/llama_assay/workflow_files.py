"""Where the Snakefile and its folders lie: in a checkout, or inside the installed package."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
ROOT = _PACKAGE / "_workflow" if (_PACKAGE / "_workflow").is_dir() else _PACKAGE.parents[1]

SNAKEFILE = ROOT / "Snakefile"
PROFILE = ROOT / "profiles" / "default"
DEFAULT_STUDY = ROOT / "config" / "config.yaml"
CONVERTER_REQUIREMENTS = (ROOT / "envs" / "converter.txt", ROOT / "envs" / "torch.txt")
