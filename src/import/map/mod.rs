//! A mapper for each type of NiFi processor that has a counterpart, and what holds for them all.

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

use super::Carried;
use super::canvas::Role;
use super::mapping::Mapping;
use super::parameters::Parameters;
use super::properties::Properties;
use super::surroundings::Surroundings;
use super::yaml::map;
use crate::flow::words::quoted;

type Mapper = fn(&Properties, &mut Mapping, Surroundings) -> Carried;

/// NiFi's type, the main one that it becomes, and how.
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

/// What the node at `place` becomes. It is marked if it is `refused`.
pub(super) fn of<'a>(
    place: Surroundings<'a>,
    parameters: &'a Parameters<'a>,
    refused: Option<&String>,
) -> Mapping {
    let component = place.graph.nodes[place.node].component;
    let carried =
        refused.cloned().map_or_else(|| carry(place, &Properties::of(component, parameters)), Err);
    let mut mapping = carried.unwrap_or_else(|why| marked::of(place, parameters, why));
    if component.is_disabled {
        mapping.notes = vec!["it is disabled in NiFi, so it is only a comment here".into()];
    }
    mapping
}

fn carry(place: Surroundings, properties: &Properties) -> Carried<Mapping> {
    let component = properties.component;
    let mut mapping = Mapping::default();
    match (component.role, component.kind()) {
        (Role::Processor, _) => {}
        (Role::Gate, "MissingComponent") => {
            return Err("the file does not have this end of a connection".into());
        }
        (Role::Gate, _) if !component.properties.is_empty() => {
            return Err("it is a port of another NiFi".into());
        }
        (Role::Gate, _) => {
            return Err("it is open to other NiFis, or holds FlowFiles back for its group".into());
        }
        _ if !place.has_input() => {
            mapping.listener("GenerateFlowFile", map! {"count" => 0});
            mapping.note("nothing in the file feeds this port, so it makes nothing; put a source in its place");
            return Ok(mapping);
        }
        (role, _) => {
            mapping.step("Hold", map! {});
            if role == Role::OutputPort {
                mapping.note("this port leads nowhere in the file, so what reaches it is kept");
            }
            return Ok(mapping);
        }
    }
    // Kafka's processors carry the version of their client.
    let kind = component.kind().split('_').next().unwrap_or_default();
    let is_nifis =
        component.class.starts_with("org.apache.nifi.") || !component.class.contains('.');
    let found = MAPPERS.iter().find(|it| is_nifis && it.0 == kind);
    found.ok_or("nothing here does what it does")?.2(properties, &mut mapping, place)?;
    mapping.finish(properties)?;
    let is_known = |name: &String| {
        mapping.outlets.iter().map(|it| &it.0).chain(&mapping.unused).any(|it| it == name)
    };
    if let Some(edge) = place.graph.leaving(place.node).find(|edge| !is_known(&edge.relationship)) {
        return Err(format!("its relationship {} has no counterpart", quoted(&edge.relationship)));
    }
    running::settle(properties, &mut mapping, place)?;
    Ok(mapping)
}

/// Refuses a character set that is not UTF-8, or the part of it that is ASCII.
fn only_utf8(properties: &Properties) -> Carried {
    properties.only("Character Set", "UTF-8|US-ASCII|ASCII")
}

/// A name of NiFi's choosing, as that of one of our routes.
fn route_name(theirs: &str, taken: &mut super::names::Names) -> String {
    let ours: String = theirs
        .replace(|c: char| c.is_control() || "/:".contains(c), "_")
        .chars()
        .take(100)
        .collect();
    let is_reserved = ["", "failure", "invalid", "original", "unmatched"].contains(&ours.trim());
    taken.take(&if is_reserved { format!("{}_route", ours.trim()) } else { ours })
}
