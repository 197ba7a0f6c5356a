def del(f): delpaths([path(f)]);
def leaf_paths: paths(type | . != "array" and . != "object");
def toboolean:
  if isboolean then . elif . == "true" then true elif . == "false" then false
  else error("cannot use \(tojson) as a boolean") end;
def toarray: if isarray then . else [.] end;
def trimstr($text): ltrimstr($text) | rtrimstr($text);

def in(container): . as $key | container | has($key);
def inside(whole): . as $part | whole | contains($part);
def index($part): indices($part) | first;
def rindex($part): indices($part) | last;
def IN(choices): . as $it | any(choices; . == $it);
def IN(values; choices): any(values | IN(choices); .);
def INDEX(rows; key): reduce rows as $row ({}; .[$row | key | tostring] = $row);
def INDEX(key): INDEX(.[]; key);
def transpose: . as $rows | [range(map(length) | max // 0) as $at | $rows | map(.[$at])];

def scan(re; flags): matches(re; "g" + flags)[] | map(.string) | if length > 1 then .[1:] else .[0] end;
def scan(re): scan(re; "");

def from_entries:
  reduce .[] as $it ({};
    .[$it | .key // .k // .name // .Name // .Key // .K | tostring] =
      ($it | if has("value") then .value elif has("v") then .v else .Value end));
def with_entries(f): to_entries | map(f) | from_entries;

def _cell(text):
  if . == null then "" elif isstring then text
  elif isarray or isobject then error("cannot join an \(type)") else tostring end;
def _swap($old; $new): . / $old | reduce .[1:][] as $piece (first // ""; . + ($new + $piece));
def join($between): map(_cell(.)) | reduce .[1:][] as $cell (first // ""; . + ($between + $cell));

def @json: tojson;
def @sh: toarray | map(if isstring then "'\(escape_sh)'" else tojson end) | join(" ");
def @csv: map(_cell("\"" + _swap("\""; "\"\"") + "\"")) | join(",");
def @tsv:
  map(_cell(_swap("\\"; "\\\\") | _swap("\t"; "\\t") | _swap("\r"; "\\r") | _swap("\n"; "\\n")))
  | join("\t");
