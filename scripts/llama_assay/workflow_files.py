"""Where the Snakefile and its folders lie: in a checkout, or inside the installed package."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
ROOT = _PACKAGE / "_workflow" if (_PACKAGE / "_workflow").is_dir() else _PACKAGE.parents[1]

SNAKEFILE = ROOT / "Snakefile"
PROFILES = ROOT / "profiles"
DEFAULT_STUDY = ROOT / "config" / "config.yaml"
STARTER_STUDY = ROOT / "config" / "starter.yaml"
SCHEMA = ROOT / "config" / "study.schema.json"
CONVERTER_REQUIREMENTS = (ROOT / "envs" / "converter.txt", ROOT / "envs" / "torch.txt")
