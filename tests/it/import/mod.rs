//! `flowfile import`, on flows that are built here in NiFi's format.

mod files;
mod processors;
mod records;
mod releases;
mod servers;
mod structure;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{Output, Scratch};

/// A process group. A component's name is its identifier too.
#[derive(Clone)]
struct Group(Value);

impl Group {
    fn new(name: &str) -> Self {
        Self(json!({"identifier": name, "name": name, "componentType": "PROCESS_GROUP"}))
    }

    /// One that takes the files in `in` and connects them to `first`.
    fn reading(first: &str) -> Self {
        let group = Self::new("Test").add("read", "GetFile", json!({"Input Directory": "in"}));
        group.connect("read", "success", first)
    }

    fn push(mut self, list: &str, item: Value) -> Self {
        let mut items = self.0[list].as_array().cloned().unwrap_or_default();
        items.push(item);
        self.0[list] = items.into();
        self
    }

    fn add(self, name: &str, kind: &str, properties: Value) -> Self {
        let class = format!("org.apache.nifi.processors.standard.{kind}");
        let processor = json!({
            "identifier": name, "name": name, "type": class, "properties": properties,
            "bundle": {"version": "1.23.2"}, "schedulingPeriod": "0 sec", "penaltyDuration": "30 sec",
        });
        self.push("processors", processor)
    }

    fn service(self, name: &str, kind: &str, properties: Value) -> Self {
        let class = format!("org.apache.nifi.services.{kind}");
        let service =
            json!({"identifier": name, "name": name, "type": class, "properties": properties});
        self.push("controllerServices", service)
    }

    /// Sets keys of the item that was last added to `list`.
    fn with(mut self, list: &str, keys: Value) -> Self {
        let last = self.0[list].as_array_mut().unwrap().last_mut().unwrap();
        last.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        self
    }

    fn junction(self, list: &str, name: &str) -> Self {
        self.push(list, json!({"identifier": name, "name": name}))
    }

    fn connect(self, from: &str, relationship: &str, to: &str) -> Self {
        let connection = json!({
            "source": {"id": from}, "destination": {"id": to}, "selectedRelationships": [relationship],
            "backPressureObjectThreshold": 10000, "backPressureDataSizeThreshold": "1 GB",
        });
        self.push("connections", connection)
    }

    /// Writes what leaves by `relationship` to a folder of that name, under the name `filename`.
    fn saving_as(self, from: &str, relationship: &str, filename: &str) -> Self {
        let name = format!("name {relationship}");
        let save = format!("save {relationship}");
        self.add(&name, "UpdateAttribute", json!({"filename": filename}))
            .add(&save, "PutFile", json!({"Directory": format!("out/{relationship}")}))
            .connect(from, relationship, &name)
            .connect(&name, "success", &save)
    }

    fn saving(self, from: &str, relationship: &str) -> Self {
        self.saving_as(from, relationship, "${filename}")
    }

    fn definition(&self) -> Value {
        json!({"flowContents": self.0})
    }

    fn import(&self) -> Import {
        Import::of(self.definition().to_string())
    }

    /// Imports it with no marked step, runs it on `files`, and returns the files that it wrote.
    #[track_caller]
    fn run(&self, files: &[(&str, &str)]) -> Files {
        self.import().whole().run(files)
    }
}

/// A flow that reads files into one processor, which is called `step`.
fn around(kind: &str, properties: Value) -> Group {
    Group::reading("step").add("step", kind, properties)
}

struct Import {
    scratch: Scratch,
    output: Output,
}

impl Import {
    fn of(file: impl AsRef<[u8]>) -> Self {
        let scratch = Scratch::new();
        scratch.write("nifi", file);
        Self { output: scratch.run(["import", "nifi", "-o", "flow.yaml"]), scratch }
    }

    fn text(&self) -> String {
        self.scratch.read("flow.yaml")
    }

    /// The flow as another reader of YAML sees it.
    fn yaml(&self) -> Value {
        serde_yaml::from_str(&self.text()).unwrap()
    }

    /// Asserts that every processor was converted, and that the flow is valid.
    #[track_caller]
    fn whole(self) -> Self {
        assert_eq!(self.output.code, Some(0), "{}\n{}", self.output.stderr, self.text());
        self
    }

    /// Asserts that `step` is marked, for a reason that has `why` in it.
    #[track_caller]
    fn marks(self, step: &str, why: &str) -> Self {
        let Output { code, stderr, .. } = &self.output;
        let listed = stderr.split_once("Not carried over:\n").unwrap_or_default().1;
        let is_it = |line: &str| line.starts_with(&format!("  {step}: ")) && line.contains(why);
        assert!(*code == Some(1) && listed.lines().any(is_it), "{stderr}\n{}", self.text());
        assert!(self.yaml()["processors"][step]["type"].as_str().unwrap().starts_with("nifi."));
        self
    }

    #[track_caller]
    fn run(&self, files: &[(&str, &str)]) -> Files {
        std::fs::create_dir_all(self.scratch.path().join("in")).unwrap();
        files.iter().for_each(|(name, text)| _ = self.scratch.write(&format!("in/{name}"), text));
        let output = self.scratch.run(["run", "--once", "flow.yaml"]);
        assert_eq!(output.code, Some(0), "{}{}\n{}", output.stdout, output.stderr, self.text());
        self.written()
    }

    fn written(&self) -> Files {
        let out = self.scratch.path().join("out");
        let mut files = BTreeMap::new();
        let mut open = Vec::from_iter(out.exists().then(|| out.clone()));
        while let Some(path) = open.pop() {
            if path.is_dir() {
                open.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            } else {
                let name = path.strip_prefix(&out).unwrap().to_str().unwrap().to_owned();
                files.insert(name, String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into());
            }
        }
        Files(files)
    }
}

/// The text of each file below `out`.
#[derive(Debug)]
struct Files(BTreeMap<String, String>);

impl Files {
    #[track_caller]
    fn are(&self, expected: &[(&str, &str)]) {
        let actual: BTreeMap<_, _> = self.0.iter().map(|(name, text)| (&**name, &**text)).collect();
        assert_eq!(actual, expected.iter().copied().collect());
    }

    #[track_caller]
    fn json(&self, name: &str) -> Value {
        serde_json::from_str(self.0.get(name).unwrap_or_else(|| panic!("no {name}: {self:?}")))
            .unwrap()
    }
}
