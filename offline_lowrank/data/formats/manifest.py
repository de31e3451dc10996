"""What we store beside the rows of a dataset that we write, so that it opens again as it was."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from offline_lowrank.data.catalogue.references import METADATA, with_references
from offline_lowrank.data.checks.findings import ENVIRONMENTS_DIFFER, Finding
from offline_lowrank.data.origin import EnvSpec, Origin, References
from offline_lowrank.data.schema import parse_schema
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.json_files import check_version, malformed
from offline_lowrank.parsing import parse_json
from offline_lowrank.spaces.parsing import parse_space

FORMAT_VERSION = 3
KEY = "offline_lowrank"
_REASONS = ("why_no_env", "why_no_references", "why_no_returns")
_LATER_REASONS = ("why_another_task",)  # which a manifest of the same version may lack


def manifest_text(data: Transitions) -> str:
    origin = data.origin
    return json.dumps(
        {
            "format_version": origin.schema.format_version if origin.schema else 1,
            "observation_space": data.observation_space.describe(),
            "action_space": data.action_space.describe(),
            "spaces_declared": data.spaces_declared,
            "observation_names": data.observation_names,
            "action_names": data.action_names,
            "env": origin.env and asdict(origin.env),
            "references": origin.references and asdict(origin.references),
            "notes": origin.notes,
            # The other findings are about the rows, which are written as repaired.
            "findings": [found.fields() for found in origin.findings if found.kind == ENVIRONMENTS_DIFFER],
        }
        | {reason: getattr(origin, reason) for reason in (*_REASONS, *_LATER_REASONS)}
        | ({"table": origin.schema.fields()} if origin.schema else {})
    )


def restored(columns: Mapping[str, Any], text: str | bytes, form: str, path: Path, shrunk: bool = False) -> Transitions:
    """The dataset with these arguments of `Transitions` and this manifest. Its rows need no repair."""
    with malformed(f"The manifest in {path}"):
        fields = parse_json(text, f"The manifest in {path}")
        check_version(fields, FORMAT_VERSION, path)
        spaces = parse_space(fields["observation_space"]), parse_space(fields["action_space"])
        names = {key: fields[key] for key in ("observation_names", "action_names")}
        env, scale = fields["env"], fields["references"]
        origin = Origin(
            path.name,
            form,
            env=env and _env(env),
            references=scale
            and References(float(scale["random"]), float(scale["expert"]), str(scale["source"]), _limit(scale)),
            schema=parse_schema(fields["table"]) if "table" in fields else None,
            notes=tuple(map(str, fields["notes"])),
            findings=tuple(
                Finding(str(found["kind"]), str(found["message"]), str(found["remedy"]))
                for found in fields.get("findings", ())
            ),
            **{reason: fields[reason] for reason in _REASONS},
            **{reason: fields.get(reason) for reason in _LATER_REASONS},
        )
        if origin.references and origin.references.source == METADATA:  # its stored limit may be a wrong guess
            origin = with_references(origin, origin.references.random, origin.references.expert)
        declared = bool(fields["spaces_declared"])
    data = Transitions(**{**columns, **names}, _spaces=(spaces[0].compact if shrunk else spaces[0], spaces[1]))
    data.origin, data.spaces_declared = origin, declared
    return data


def _env(fields: Mapping[str, Any]) -> EnvSpec:
    wrappers = tuple(map(str, fields.get("wrappers", ())))  # which a manifest of the same version may lack
    return EnvSpec(str(fields["id"]), dict(fields["kwargs"]), _limit(fields), wrappers)


def _limit(fields: Mapping[str, Any]) -> int | None:
    if (limit := fields["step_limit"]) is not None and int(limit) < 1:
        raise InputError(f"A step limit must be at least 1, not {limit}.")
    return limit and int(limit)
