"""Arguments and options that several commands take."""

from typing import Annotated

import typer

JobArgument = Annotated[str, typer.Argument(metavar="JOB", help="A YAML file, or a preset's name.")]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="STORAGE/NAME.")]
CheckpointArgument = Annotated[
    str, typer.Argument(metavar="CHECKPOINT", help="RUN for its latest, RUN@best or RUN@STEP.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, such as workers.count=4. Repeatable."),
]
StorageOption = Annotated[str, typer.Option("--storage", help="A folder, or s3://bucket/prefix.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]
CheckpointOrGameArgument = Annotated[
    str, typer.Argument(metavar="CHECKPOINT|GAME", help="A checkpoint, or a game's name.")
]
TrustOption = Annotated[
    bool, typer.Option("--trust-game-code", help="Run code that a run stores, even if it is not yours.")
]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")]
AddressOption = Annotated[
    str | None,
    typer.Option(help="A Ray cluster: http://HOST:8265 for its Jobs API, or auto or HOST:6379 on a node."),
]
LocalOption = Annotated[
    bool,
    typer.Option(
        "--local", help="Train in this one process, with no Ray: repeatable, and open to a debugger."
    ),
]
