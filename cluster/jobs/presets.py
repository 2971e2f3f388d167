"""The job files that come with the project, named GAME-ALGORITHM."""

from pathlib import Path


def preset_files() -> dict[str, Path]:
    return {file.stem: file for file in sorted((Path(__file__).parents[1] / "presets").glob("*.yaml"))}
