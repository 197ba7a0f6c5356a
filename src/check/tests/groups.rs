//! A config made of groups behaves like one that declares the same properties itself.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{flow, row};
use crate::builtin::registry;
use crate::check::{Report, check};
use crate::flow::{Group, Options, Secret, Severity, Source, Template};
use crate::processor::{Config, Processor, Registry, Relationship, Setup, Spec};
use crate::reference::{flow_schema, page};

/// Calls.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Flat {
    url: Template,
    /// In seconds.
    #[serde(default)]
    timeout: u16,
    login: Option<Secret>,
    version: String,
    batch_size: Option<std::num::NonZeroU32>,
}

/// Calls.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Grouped {
    #[schemars(flatten)]
    client: Group<Client>,
    version: String,
    #[schemars(flatten)]
    limits: Group<Limits>,
}

/// Users never see this.
#[derive(Debug, Deserialize, JsonSchema)]
struct Client {
    url: Template,
    /// In seconds.
    #[serde(default)]
    timeout: u16,
    #[schemars(flatten)]
    login: Group<Login>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Login {
    login: Option<Secret>,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Limits {
    batch_size: Option<std::num::NonZeroU32>,
}

#[derive(Deserialize)]
struct Call<T>(T);

impl<T: JsonSchema> JsonSchema for Call<T> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Call".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        T::json_schema(generator)
    }
}

impl<T: DeserializeOwned + JsonSchema + Send + Sync + 'static> Config for Call<T> {
    const TYPE: &str = "Call";
    const EXAMPLE: &str = "url: u\nversion: 1";

    fn describe(&self) -> Spec {
        Spec::transform([Relationship::success()])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        unreachable!("these flows are only checked")
    }
}

fn registries() -> [Registry; 2] {
    [registry().with::<Call<Flat>>(), registry().with::<Call<Grouped>>()]
}

fn reports(properties: &str) -> [Report; 2] {
    let steps = row(&[&format!("type: Call, properties: {properties}")]);
    let parameters = "parameters: {wait: {type: int, default: 7}, key: {type: secret}}";
    let text = flow(&format!("{steps}{parameters}"));
    let parameters = [("key".to_owned(), "hunter2".to_owned())].into_iter().collect();
    let options = Options { parameters, ..Options::default() };
    registries().map(|registry| check(Source::new("flow.yaml", &text), &options, &registry))
}

#[test]
fn values_defaults_hash_and_stored_form_are_the_same() {
    let cases = [
        ("{timeout: '#{wait}', version: 1.10, url: 2.50, login: '#{key}', batch_size: 3}", 7, true),
        ("{url: 2.50, version: 1.10, login: hunter2}", 0, false),
    ];
    for (properties, timeout, has_size) in cases {
        let [flat, grouped] = reports(properties).map(|report| report.into_flow().unwrap());
        assert_eq!(flat.hash(), grouped.hash());
        assert!(flat.frozen() == grouped.frozen());
        assert!(!grouped.frozen().thaw().0.text().contains("hunter2"));
        let [flat, grouped] =
            [flat, grouped].map(|it| it.processors()[1].config.clone() as Arc<dyn Any>);
        let Call(flat) = flat.downcast_ref::<Call<Flat>>().unwrap();
        let Call(Grouped { client, version, limits }) = grouped.downcast_ref().unwrap();
        assert_eq!((client.url.source(), version.as_str()), ("2.50", "1.10"));
        assert_eq!((client.timeout, limits.batch_size.is_some()), (timeout, has_size));
        assert_eq!(client.login.login.as_ref().unwrap().expose(), "hunter2");
        assert_eq!(client.login.login, flat.login);
        let shown = |values: [&dyn Debug; 4]| format!("{values:?}");
        assert_eq!(
            shown([&flat.url, &flat.timeout, &flat.version, &flat.batch_size]),
            shown([&client.url, &client.timeout, version, &limits.batch_size])
        );
    }
}

#[test]
fn findings_are_the_same() {
    let cases = [
        ("{}", 2, "needs `url`"),
        ("[]", 1, "must be a map"),
        ("{address: u, version: 1}", 1, "needs `url`"),
        ("{uri: u, versoin: 1, logn: x, batchsize: 1}", 4, "did you mean `login`?"),
        ("{url: u, version: 1, client: {}}", 1, "`url`, `timeout`, `login`, `version` and `batch"),
        ("{url: '${a:nope()}', timeout: 70000, batch_size: 0}", 4, "at least 1"),
        ("{url: '#{key}', version: 1, timeout: '#{nope}', login: []}", 3, "is a secret"),
        ("{url: u, version: 1, concurrency: 2}", 1, "is not a property"),
        ("{version: 1}, url: u", 1, "put it under `properties`"),
    ];
    for (properties, errors, words) in cases {
        let [flat, grouped] = reports(properties);
        let shown = grouped.render(false);
        assert_eq!(shown, flat.render(false));
        assert_eq!(grouped.count(Severity::Error), errors, "{shown}");
        assert!(shown.contains(words), "{shown}");
    }
}

#[test]
fn the_schema_and_the_reference_are_the_same() {
    let [flat, grouped] = registries();
    assert_eq!(page(&flat), page(&grouped));
    let schema = flow_schema(&grouped);
    assert_eq!(schema, flow_schema(&flat));
    assert_eq!(schema["definitions"]["Call"]["additionalProperties"], false);
}
