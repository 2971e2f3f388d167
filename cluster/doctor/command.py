"""The command itself."""

from collections.abc import Iterator
from functools import partial

import typer

from cluster.commands.options import JsonOption, StorageOption
from cluster.commands.output import print_json
from cluster.doctor.findings import Finding, examine

commands = typer.Typer()


@commands.command()
def doctor(storage: StorageOption = "runs", as_json: JsonOption = False) -> None:
    """Check versions, storage, the cache and Ray's start. On a GPU, check each algorithm against the CPU."""
    findings = []
    for finding in _findings(storage):
        findings.append(finding)
        if not as_json:
            print(f"{finding.state:<7}  {finding.name:<19}  {finding.detail}", flush=True)
    if as_json:
        print_json([finding._asdict() for finding in findings])
    if any(finding.state == "failed" for finding in findings):
        raise typer.Exit(1)


def _findings(storage: str) -> Iterator[Finding]:
    from cluster.doctor import installation

    yield examine("versions", installation.check_versions)
    yield examine("storage", partial(installation.check_storage, storage))
    yield examine("cache", installation.check_cache)
    yield examine("ray", installation.check_ray)
    try:
        from cluster.doctor.gpu import gpu_findings
    except (ImportError, OSError) as error:  # a library of PyTorch's that does not load is an OSError
        yield Finding("gpu", "failed", f"The learner cannot be imported: {error}")
    else:
        yield from gpu_findings()
