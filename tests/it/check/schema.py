"""Usage: schema.py SCHEMA FLOW...

Fails unless the schema accepts each flow, and refuses it once any one type or property is misspelt.
It must also accept a parameter in the place of any property.
"""

import json
import sys
from pathlib import Path

import jsonschema
import yaml

schema = json.loads(Path(sys.argv[1]).read_bytes())
jsonschema.Draft7Validator.check_schema(schema)
validator = jsonschema.Draft7Validator(schema)

for file in sys.argv[2:]:
    flow = yaml.safe_load(Path(file).read_bytes())
    validator.validate(flow)
    for name, step in flow["processors"].items():
        if isinstance(step, str):
            continue
        slips = [{"dorp": []}, {"drop": "text"}]
        if "use" in step:
            slips += [{"wiht": {}}, {"with": [1]}, {"type": "Discard"}, {"properties": {}}]
        else:
            slips += [{"type": step["type"] + "x"}, {"with": {}}]
        properties = step.get("properties")
        if isinstance(properties, dict):
            slips += [{"properties": {**properties, key + "x": 1}} for key in properties]
            lifted = {**step, "properties": dict.fromkeys(properties, "#{name}")}
            validator.validate({**flow, "processors": {name: lifted}})
        for slip in slips:
            if validator.is_valid({**flow, "processors": {name: {**step, **slip}}}):
                sys.exit(f"{file}: the schema accepts {slip} in {name}")

EMPTY = {"version": 1, "name": "empty", "processors": {}}
for slip in [
    {"parameters": {"p": {"type": "list", "default": "a"}}},
    {"parameters": {"p": {"type": "map", "default": ["a"]}}},
    {"parameters": {"p": {"default": ["a"]}}},
    {"parameters": "#{all}"},
    {"connections": "#{some} more"},
    {"inputs": {"raw": {"atributes": {}}}},
    {"outputs": ["rows"]},
]:
    if validator.is_valid({**EMPTY, **slip}):
        sys.exit(f"the schema accepts {slip}")
