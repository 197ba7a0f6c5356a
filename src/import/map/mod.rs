//! A mapper for each supported type of NiFi processor, and the checks that apply to all of them.
//!
//! In every mapper, `p` is the processor's properties and `m` is the mapping that it fills in.

mod attributes;
mod brokers;
mod command;
mod connections;
mod content;
mod database;
mod files;
mod formats;
mod http;
mod json;
mod logs;
mod marked;
mod records;
mod reference;
mod remote;
mod running;
mod text;
mod utility;

use super::Converted;
use super::canvas::Role;
use super::mapping::Mapping;
use super::names::Names;
use super::node_ref::NodeRef;
use super::parameters::Parameters;
use super::properties::Properties;
use super::yaml::{Yaml, map};
use crate::flow::words::quoted;

type Mapper = fn(&Properties, &mut Mapping) -> Converted;

/// NiFi's type, the type of the main step that it becomes, and the mapper.
const MAPPERS: &[(&str, &str, Mapper)] = &[
    ("AttributesToCSV", "ReplaceText", attributes::to_csv),
    ("AttributesToJSON", "AttributesToJson", json::from_attributes),
    ("CompressContent", "CompressContent", content::compress),
    ("ConsumeKafka", "ConsumeKafka", brokers::consume_kafka),
    ("ConsumeKafkaRecord", "ConsumeKafka", brokers::consume_kafka),
    ("ConsumeMQTT", "ConsumeMQTT", brokers::consume_mqtt),
    ("ControlRate", "ControlRate", utility::control_rate),
    ("ConvertAvroToJSON", "ConvertRecord", records::avro_to_json),
    ("ConvertAvroToParquet", "ConvertRecord", records::avro_to_parquet),
    ("ConvertJSONToSQL", "UpdateAttribute", database::convert_json),
    ("ConvertRecord", "ConvertRecord", records::convert),
    ("CryptographicHashContent", "HashContent", content::cryptographic_hash),
    ("DetectDuplicate", "DetectDuplicate", utility::detect_duplicate),
    ("EvaluateJsonPath", "EvaluateJsonPath", json::evaluate),
    ("ExecuteProcess", "ExecuteCommand", command::process),
    ("ExecuteSQL", "ExecuteSQL", database::execute),
    ("ExecuteSQLRecord", "ExecuteSQL", database::execute),
    ("ExecuteStreamCommand", "ExecuteCommand", command::stream),
    ("ExtractText", "ExtractText", text::extract),
    ("FetchFile", "FetchFile", files::fetch),
    ("FetchS3Object", "FetchS3Object", remote::fetch_s3),
    ("GenerateFlowFile", "GenerateFlowFile", utility::generate),
    ("GetFile", "GetFile", files::get),
    ("GetHTTP", "InvokeHTTP", http::get),
    ("GetSFTP", "GetSFTP", remote::get_sftp),
    ("HandleHttpRequest", "ListenHTTP", http::handle_request),
    ("HandleHttpResponse", "UpdateAttribute", http::handle_response),
    ("HashContent", "HashContent", content::hash),
    ("InvokeHTTP", "InvokeHTTP", http::invoke),
    ("ListenHTTP", "ListenHTTP", http::listen),
    ("ListenSyslog", "ListenSyslog", logs::syslog),
    ("ListFile", "ListFile", files::list),
    ("ListS3", "ListS3", remote::list_s3),
    ("LogAttribute", "LogAttribute", utility::log_attribute),
    ("LogMessage", "LogMessage", utility::log_message),
    ("LookupRecord", "LookupRecord", reference::look_up),
    ("MergeContent", "MergeContent", content::merge),
    ("MergeRecord", "MergeRecord", records::merge),
    ("ModifyBytes", "ReplaceText", content::modify_bytes),
    ("PartitionRecord", "PartitionRecord", records::partition),
    ("PublishKafka", "PublishKafka", brokers::publish_kafka),
    ("PublishKafkaRecord", "PublishKafka", brokers::publish_kafka),
    ("PublishMQTT", "PublishMQTT", brokers::publish_mqtt),
    ("PutDatabaseRecord", "PutDatabaseRecord", database::put_record),
    ("PutFile", "PutFile", files::put),
    ("PutS3Object", "PutS3Object", remote::put_s3),
    ("PutSFTP", "PutSFTP", remote::put_sftp),
    ("PutSQL", "ExecuteSQL", database::put_sql),
    ("QueryDatabaseTable", "QueryDatabaseTable", database::query_table),
    ("QueryDatabaseTableRecord", "QueryDatabaseTable", database::query_table),
    ("QueryRecord", "QueryRecord", records::query),
    ("ReplaceText", "ReplaceText", text::replace),
    ("RetryFlowFile", "RouteOnAttribute", attributes::retry),
    ("RouteOnAttribute", "RouteOnAttribute", attributes::route),
    ("RouteOnContent", "RouteOnContent", text::route),
    ("SplitAvro", "SplitRecord", records::split_avro),
    ("SplitJson", "SplitJson", json::split),
    ("SplitRecord", "SplitRecord", records::split),
    ("SplitText", "SplitText", text::split),
    ("TailFile", "TailFile", logs::tail),
    ("UnpackContent", "UnpackContent", content::unpack),
    ("UpdateAttribute", "UpdateAttribute", attributes::update),
    ("UpdateCounter", "UpdateAttribute", utility::update_counter),
    ("UpdateRecord", "UpdateRecord", records::update),
    ("ValidateJson", "ValidateJson", json::validate),
    ("ValidateRecord", "ValidateRecord", reference::validate),
];

/// Each of NiFi's types that has a mapper, with the main type that it becomes.
pub(crate) fn counterparts() -> impl Iterator<Item = [&'static str; 2]> {
    MAPPERS.iter().map(|(theirs, ours, _)| [*theirs, *ours])
}

/// Converts `node`, or marks it if it cannot be converted or was `refused` before.
pub(super) fn of(node: NodeRef, parameters: &Parameters, refused: Option<&String>) -> Mapping {
    let p = Properties::new(node.component(), node, parameters);
    let converted = refused.cloned().map_or_else(|| convert(&p), Err);
    let mut mapping = converted.unwrap_or_else(|why| marked::of(&p, why));
    if p.component.is_disabled {
        mapping.notes = vec!["it is disabled in NiFi, so the step is commented out".into()];
    }
    mapping
}

fn convert(p: &Properties) -> Converted<Mapping> {
    if p.component.role != Role::Processor {
        return convert_port(p);
    }
    // The type of a Kafka processor ends in the version of its client.
    let kind = p.component.kind().split('_').next().unwrap_or_default();
    let class = &p.component.class;
    let is_standard = class.starts_with("org.apache.nifi.") || !class.contains('.');
    let found = MAPPERS.iter().find(|it| is_standard && it.0 == kind);
    let (_, _, mapper) = found.ok_or(match kind {
        "Wait" => {
            "replace it with a `Wait` step, and connect its input to that step's input `data`"
        }
        "Notify" => "remove it, and connect its input to the input `signal` of a `Wait` step",
        _ => "the importer does not support this type of processor",
    })?;
    let mut m = Mapping::default();
    mapper(p, &mut m)?;
    m.finish(p)?;
    for name in p.node.graph.leaving(p.node.index).map(|edge| &edge.relationship) {
        if !m.unused.contains(name) && !m.outlets.iter().any(|it| it.0 == *name) {
            return Err(format!("the relationship {} is not supported", quoted(name)));
        }
    }
    running::apply(p, &mut m)?;
    Ok(m)
}

/// Converts a port or a funnel at which the flow starts or ends.
fn convert_port(p: &Properties) -> Converted<Mapping> {
    if p.component.role == Role::UnsupportedPort {
        let why = match p.component.kind() {
            "MissingComponent" => "a connection refers to this component, which is not in the file",
            "RemoteInputPort" | "RemoteOutputPort" => "remote process groups are not supported",
            _ => {
                "site-to-site ports, and ports of a group that limits FlowFile concurrency, are not supported"
            }
        };
        return Err(why.into());
    }
    let mut m = Mapping::default();
    if p.node.has_input() {
        m.step("Hold", map! {});
        if p.component.role == Role::OutputPort {
            m.note("this output port leads nowhere in the file, so its FlowFiles wait here");
        }
    } else {
        m.listener("GenerateFlowFile", map! {"count" => 0});
        m.note("nothing in the file feeds this port, so this step is a placeholder; replace it with a real source");
    }
    Ok(m)
}

/// Refuses a character set other than UTF-8 or ASCII.
fn only_utf8(properties: &Properties) -> Converted {
    properties.only("Character Set", "UTF-8|US-ASCII|ASCII")
}

/// The properties of a router that, like NiFi's, sends a FlowFile to every route that matches.
fn routing(routes: Vec<(String, String)>) -> Yaml {
    let all = (routes.len() > 1).then_some("all");
    map! {"routes" => Yaml::from_iter(routes), "match" => all}
}

/// A valid and unique route name for one of NiFi's relationships.
fn route_name(theirs: &str, taken: &mut Names) -> String {
    let ours = theirs.replace(|c: char| c.is_control() || "/:".contains(c), "_");
    let ours: String = ours.chars().take(100).collect();
    let is_reserved = ["", "failure", "invalid", "original", "unmatched"].contains(&ours.trim());
    taken.take(&if is_reserved { format!("{}_route", ours.trim()) } else { ours })
}
