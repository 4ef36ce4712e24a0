"""Reduce `--help` output and an OpenAPI document to what clients depend on, without the prose."""

import re

OPENAPI_PROSE_KEYS = ("description", "summary", "title", "tags")


def parse_help(text):
    """Return the commands, the positional arguments in order, and the options of one `--help` page."""
    sections = dict(re.findall(r"^(Commands|Arguments|Options):\n((?:  .*\n?)+)", text, re.MULTILINE))
    return {
        "commands": dict.fromkeys(_parse_parameters(sections.get("Commands", "")), True),
        "arguments": [{"name": k, **v} for k, v in _parse_parameters(sections.get("Arguments", "")).items()],
        "options": _parse_parameters(sections.get("Options", "")),
    }


def _parse_parameters(section):
    parameters = {}
    for signature, description in re.findall(r"^  (\S+(?: \S+)*)(.*(?:\n   .*)*)", section, re.MULTILINE):
        description = " ".join(re.sub(r"(?<=\w-)\n +", "", description).split())
        brackets = re.findall(r"\[((?:[^\[\]]|\[[^\[\]]*\])*)\]", description)
        attributes = {"required": False}
        for attribute in (part for bracket in brackets for part in bracket.split("; ")):
            name, _, value = attribute.partition(": ")
            if name == "required":
                attributes["required"] = True
            elif name in ("default", "env var") and " " not in value:  # a default with spaces is prose
                attributes[name] = value
            elif re.fullmatch(r"\S*x[<>]\S+|\S+<=?x", attribute):
                attributes["range"] = attribute
        names, value_type = re.fullmatch(r"(\S+(?:(?:,| /) -\S+)*) ?(.*)", signature).groups()
        if choices := re.fullmatch(r"<(.+\|.+)>", value_type):
            value_type, attributes["choices"] = "choice", dict.fromkeys(choices[1].split("|"), True)
        parameters |= dict.fromkeys(re.split(r", | / ", names), attributes | {"type": value_type})
    return parameters


def flatten_openapi(document):
    """Return one `location = value` string per constraint of each operation, with references resolved."""

    def flatten_schema(node, location):
        if isinstance(node, list):  # the order of enum values and of alternatives has no meaning
            for item in node:
                yield from flatten_schema(item, location)
        elif not isinstance(node, dict):
            yield f"{location} = {node!r}"
        else:
            for key, value in node.items():
                yield from flatten_member(node, key, value, location)

    def flatten_member(node, key, value, location):
        if key == "$ref":
            _, _, section, name = value.split("/")
            yield from flatten_schema(document["components"][section][name], location)
        elif key == "properties":
            for name, schema in value.items():
                yield f"{location} .{name} required = {name in node.get('required', ())}"
                yield from flatten_schema(schema, f"{location} .{name}")
        elif key == "parameters":
            for parameter in value:
                yield from flatten_schema(parameter, f"{location} {parameter['in']}:{parameter['name']}")
        elif key not in OPENAPI_PROSE_KEYS and not (key == "required" and isinstance(value, list)):
            yield f"{location} {key}"
            yield from flatten_schema(value, f"{location} {key}")

    return set(flatten_schema(document["paths"], "paths"))
