"""Checking a document against the job's keys, with messages that name the line and the cause."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from cluster.jobs.document import Document, Key
from cluster.jobs.job import Job
from selfplay.errors import InputError, did_you_mean

_MOST_PROBLEMS_SHOWN = 10


def validate(document: Document) -> Job:
    try:
        return Job.model_validate(document.values)
    except ValidationError as error:
        problems = (_describe(problem, document) for problem in error.errors()[:_MOST_PROBLEMS_SHOWN])
        raise InputError("\n".join(dict.fromkeys(problems))) from None


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)


def _kinds(model: type[BaseModel]) -> tuple[str, ...]:
    return get_args(model.model_fields["kind"].annotation) if "kind" in model.model_fields else ()


def _follow(location: tuple[int | str, ...]) -> tuple[Key, list[type[BaseModel]], list[type[BaseModel]]]:
    """The key without the union tags that pydantic adds, its section, and the kinds that a tag ruled out."""
    key: list[str] = []
    inside: list[type[BaseModel]] = [Job]
    section, others = inside, []
    for part in map(str, location):
        if len(inside) > 1 and (tagged := [model for model in inside if part in _kinds(model)]):
            inside, others = tagged, [model for model in inside if model not in tagged]
            continue
        key.append(part)
        section = inside
        fields = [model.model_fields[part] for model in section if part in model.model_fields]
        inside = [model for field in fields for model in _models(field.annotation)]
    return tuple(key), section, others


def _describe(problem: ErrorDetails, document: Document) -> str:
    key, section, others = _follow(problem["loc"])
    context, given = problem.get("ctx", {}), problem["input"]
    if problem["type"] == "union_tag_invalid":
        key, given = (*key, "kind"), context["tag"]
    start = f"{document.place(key)}: {'.'.join(key)}"
    match problem["type"]:
        case "extra_forbidden":
            owners = [kind for model in others if key[-1] in model.model_fields for kind in _kinds(model)]
            if owners and len(key) == 2:
                return f"{start} belongs to {' and '.join(owners)}, not to {_kinds(section[0])[0]}."
            known = [name for model in section for name in model.model_fields]
            hint = did_you_mean(key[-1], known) or f" The keys here are {', '.join(known)}."
            return f"{start} is not a known key.{hint}"
        case "missing":
            return f"{start} is missing."
        case "union_tag_invalid" | "literal_error":
            choices = context.get("expected_tags") or context["expected"]
            hint = did_you_mean(str(given), choices.split("'")[1::2])
            return f"{start} must be one of {choices}, not {given!r:.80}.{hint}"
        case "model_type" | "model_attributes_type" | "dict_type":
            return f"{start} must be a section of keys and values, not {given!r:.80}."
        case "value_error":
            return f"{start}: {str(context['error']).rstrip('.')}."
    return f"{start} is {given!r:.80}. {problem['msg']}."
